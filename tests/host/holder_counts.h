#pragma once

#include <string>

#include "table/layout.h"

namespace lockgraph::host {

// What is wrong with the index of holders and its counts, or nothing. Nobody may be changing the
// file.
std::string CheckHolderCounts(const table::Header& header);

}  // namespace lockgraph::host
