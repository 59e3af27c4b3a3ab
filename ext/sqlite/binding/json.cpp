#include "sqlite/binding/json.h"

#include <nlohmann/json.hpp>

#include "core/text.h"

namespace lockgraph::sqlite {

Json ToJson(const Cell& cell) {
  if (const auto* json = std::get_if<Json>(&cell)) return *json;
  nlohmann::json value;
  if (const auto* integer = std::get_if<std::int64_t>(&cell)) value = *integer;
  if (const auto* real = std::get_if<double>(&cell)) value = *real;
  if (const auto* bytes = std::get_if<std::string>(&cell)) value = *bytes;
  return {value.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace)};
}

Json JsonObject(std::initializer_list<std::pair<std::string_view, Cell>> members) {
  std::string text = "{";
  for (const auto& [key, cell] : members) {
    text +=
        Concat(text.size() > 1 ? "," : "", ToJson(std::string(key)).text, ":", ToJson(cell).text);
  }
  return {text + '}'};
}

}  // namespace lockgraph::sqlite
