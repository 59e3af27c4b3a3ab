#pragma once

#include <string>

#include "harness/report.h"

namespace lockgraph::bench {

// <figure> elements with inline SVG. The page's style sheet gives them their colours.
std::vector<std::string> Figures(const Table& table, const Chart& chart);

}  // namespace lockgraph::bench
