#pragma once

// Records as one flat MessagePack array of unsigned integers and byte strings: a version, then the
// fields in order, each collection after its size and each variant after its index. With no
// nesting, hostile input cannot exhaust the parser's stack.
//
// A Format has `kVersion`; `Fields(record)`, which ties a record's fields; and `Allows(number)`,
// which says whether an integer or an enumerator is in range.

#include <cstdint>
#include <string>
#include <string_view>
#include <tuple>
#include <type_traits>
#include <utility>
#include <variant>
#include <vector>

namespace lockgraph::protocol::flat {

using Item = std::variant<std::uint64_t, std::string>;

std::string ToBytes(const std::vector<Item>& items);
std::vector<Item> ToItems(std::string_view bytes);

// Raises `invalid`.
void Require(bool sound);

template <typename Format, typename Value>
void Write(std::vector<Item>& out, const Value& value) {
  if constexpr (std::is_scalar_v<Value>) {
    out.emplace_back(static_cast<std::uint64_t>(value));
  } else if constexpr (std::is_same_v<Value, std::string>) {
    out.emplace_back(value);
  } else if constexpr (requires { value.index(); }) {
    Write<Format>(out, value.index());
    std::visit([&](const auto& chosen) { Write<Format>(out, chosen); }, value);
  } else if constexpr (requires { value.size(); }) {
    Write<Format>(out, value.size());
    for (const auto& item : value) Write<Format>(out, item);
  } else if constexpr (requires { value.second; }) {
    Write<Format>(out, value.first);
    Write<Format>(out, value.second);
  } else {
    std::apply([&](const auto&... fields) { (Write<Format>(out, fields), ...); },
               Format::Fields(value));
  }
}

template <typename Format>
class Reader {
 public:
  explicit Reader(std::string_view bytes) : items_(ToItems(bytes)) {
    Require(Take<std::uint64_t>() == Format::kVersion);
  }

  [[nodiscard]] bool done() const { return next_ == items_.size(); }

  template <typename Value>
  void Read(Value& value) {
    if constexpr (std::is_scalar_v<Value>) {
      const auto number = Take<std::uint64_t>();
      value = static_cast<Value>(number);
      Require(static_cast<std::uint64_t>(value) == number && Format::Allows(value));
    } else if constexpr (std::is_same_v<Value, std::string>) {
      value = Take<std::string>();
    } else if constexpr (requires { value.index(); }) {
      ReadChosen(value, Take<std::uint64_t>());
    } else if constexpr (requires { typename Value::mapped_type; }) {
      ReadItems<std::pair<typename Value::key_type, typename Value::mapped_type>>(value);
    } else if constexpr (requires { value.size(); }) {
      ReadItems<typename Value::value_type>(value);
    } else if constexpr (requires { value.second; }) {
      Read(value.first);
      Read(value.second);
    } else {
      std::apply([&](auto&... fields) { (Read(fields), ...); }, Format::Fields(value));
    }
  }

 private:
  template <typename Kind>
  Kind Take() {
    Require(!done() && std::holds_alternative<Kind>(items_[next_]));
    return std::get<Kind>(std::move(items_[next_++]));
  }

  template <std::size_t kIndex = 0, typename Variant>
  void ReadChosen(Variant& value, std::uint64_t index) {
    if constexpr (kIndex == std::variant_size_v<Variant>) {
      Require(false);
    } else if (index == kIndex) {
      Read(value.template emplace<kIndex>());
    } else {
      ReadChosen<kIndex + 1>(value, index);
    }
  }

  template <typename Element, typename Collection>
  void ReadItems(Collection& collection) {
    for (auto left = Take<std::uint64_t>(); left > 0; --left) {
      Element element{};
      Read(element);
      collection.insert(collection.end(), std::move(element));
    }
  }

  std::vector<Item> items_;
  std::size_t next_ = 0;
};

template <typename Format, typename Value>
std::string Pack(const Value& value) {
  std::vector<Item> items = {Item(std::uint64_t{Format::kVersion})};
  Write<Format>(items, value);
  return ToBytes(items);
}

// Raises `invalid` for anything that Pack() could not have made.
template <typename Format, typename Value>
Value Unpack(std::string_view bytes) {
  Reader<Format> reader(bytes);
  Value value{};
  reader.Read(value);
  Require(reader.done());
  return value;
}

}  // namespace lockgraph::protocol::flat
