#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace lockgraph::os {

// Makes the standard streams carry UTF-8 unchanged, and returns the arguments in it.
std::vector<std::string> StartProgram(std::span<char*> arguments);

// Nothing where standard output is no terminal.
std::optional<int> TerminalRows();

// Runs a fixed shell command on `input`, and says whether it succeeded.
bool Feed(const char* command, std::string_view input);

}  // namespace lockgraph::os
