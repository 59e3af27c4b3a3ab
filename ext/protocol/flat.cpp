#include "protocol/flat.h"

#include <nlohmann/json.hpp>

#include "core/error.h"

namespace lockgraph::protocol::flat {
namespace {

using Document = nlohmann::json;

struct ItemCollector : Document::json_sax_t {
  bool start_array(std::size_t /*size*/) override { return !std::exchange(begun, true); }
  bool end_array() override { return true; }
  bool number_unsigned(std::uint64_t number) override {
    items.emplace_back(number);
    return true;
  }
  bool binary(Document::binary_t& bytes) override {
    items.emplace_back(std::string(bytes.begin(), bytes.end()));
    return true;
  }
  bool null() override { return false; }
  bool boolean(bool /*value*/) override { return false; }
  bool number_integer(std::int64_t /*value*/) override { return false; }
  bool number_float(double /*value*/, const std::string& /*text*/) override { return false; }
  bool string(std::string& /*value*/) override { return false; }
  bool start_object(std::size_t /*size*/) override { return false; }
  bool key(std::string& /*value*/) override { return false; }
  bool end_object() override { return false; }
  bool parse_error(std::size_t /*at*/, const std::string& /*token*/,
                   const Document::exception& /*error*/) override {
    return false;
  }

  bool begun = false;
  std::vector<Item> items;
};

}  // namespace

void Require(bool sound) {
  if (!sound) Fail(Cause::kInvalid, "a message is malformed, or of another version");
}

std::string ToBytes(const std::vector<Item>& items) {
  Document::array_t array;
  array.reserve(items.size());
  for (const Item& item : items) {
    if (const auto* text = std::get_if<std::string>(&item)) {
      array.push_back(Document::binary({text->begin(), text->end()}));
    } else {
      array.emplace_back(std::get<std::uint64_t>(item));
    }
  }
  std::string bytes;
  Document::to_msgpack(Document(std::move(array)), bytes);
  return bytes;
}

std::vector<Item> ToItems(std::string_view bytes) {
  ItemCollector collector;
  Require(Document::sax_parse(bytes, &collector, Document::input_format_t::msgpack));
  return std::move(collector.items);
}

}  // namespace lockgraph::protocol::flat
