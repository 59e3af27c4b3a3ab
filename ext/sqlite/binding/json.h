#pragma once

// Writing JSON. Bytes that are not UTF-8 become U+FFFD.

#include <initializer_list>
#include <string>
#include <string_view>
#include <utility>

#include "sqlite/connection/values.h"

namespace lockgraph::sqlite {

Json ToJson(const Cell& cell);

Json JsonObject(std::initializer_list<std::pair<std::string_view, Cell>> members);

// `to_cell` turns each item into a cell.
template <typename Items, typename ToCell>
Json JsonArray(const Items& items, ToCell&& to_cell) {
  std::string text = "[";
  for (const auto& item : items) {
    if (text.size() > 1) text += ',';
    text += ToJson(to_cell(item)).text;
  }
  return {text + ']'};
}

}  // namespace lockgraph::sqlite
