#pragma once

// What the cells of a dump say, as servers, their clients and spreadsheets write them.

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace lockgraph::dumps {

// Without outer spaces, of the no-break kind too, or a byte-order mark.
std::string_view Strip(std::string_view cell);

// A part of a line that is drawn under a header or around a table.
bool IsRule(std::string_view cell);

// The id in a cell, with 501.0 as 501. Empty for the many spellings of NULL.
std::string IdOf(std::string_view cell);

bool IsInteger(std::string_view text);

// The digits of a number such as 12,345.
std::optional<std::string> Ungroup(std::string_view text);

// The members of {1,2}, [1, 2] or 1,2. Any other cell is its own only member.
std::vector<std::string> MembersOf(std::string_view cell);

}  // namespace lockgraph::dumps
