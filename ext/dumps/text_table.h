#pragma once

#include <string_view>

#include "dumps/dump.h"

namespace lockgraph::dumps {

// Reads a file's text: CSV with any usual separator, or the aligned table of a server's client.
Dump ReadTextDump(std::string_view text, const Choice& choice);

}  // namespace lockgraph::dumps
