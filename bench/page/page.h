#pragma once

#include <string>

#include "harness/report.h"

namespace lockgraph::bench {

// One HTML page with every table and its charts, which loads nothing and runs no script.
std::string AsHtml(const Report& report, std::string_view command_line);

}  // namespace lockgraph::bench
