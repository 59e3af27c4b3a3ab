#pragma once

#include <string>
#include <vector>

namespace lockgraph::os {

// The line that a program splits into these words again. Raises `invalid` for words that a batch
// file would take as commands.
std::wstring CommandLineOf(const std::vector<std::string>& command);

}  // namespace lockgraph::os
