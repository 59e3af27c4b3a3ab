#pragma once

// The one way in which records become bytes, for messages and within the side file.
//
// A record is one flat MessagePack array of unsigned integers and byte strings: a version, then the
// fields in order, each collection after its size and each variant after its index. With no
// nesting, hostile input cannot exhaust the stack.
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

namespace lockgraph::flat {

// Bad bytes raise `invalid` in a message, and `io` in the side file.
enum class Source : std::uint8_t { kMessage, kSideFile };
void Require(bool sound, Source source = Source::kMessage);

// Writes the items of an array.
class ItemWriter {
 public:
  ItemWriter();

  void Number(std::uint64_t number);
  void Text(std::string_view text);
  // The array so far.
  [[nodiscard]] const std::string& bytes() const { return bytes_; }

 private:
  void Head(std::uint8_t narrowest_tag, std::uint64_t number);
  void CountItem();

  std::string bytes_;
  std::uint32_t count_ = 0;
};

class ItemReader {
 public:
  ItemReader(std::string_view bytes, Source source);

  [[nodiscard]] bool done() const { return left_ == 0 && rest_.empty(); }
  [[nodiscard]] bool NextIsText() const;
  std::uint64_t Number();
  std::string_view Text();
  void Require(bool sound) const { flat::Require(sound, source_); }

 private:
  std::uint8_t NextTag();
  std::string_view Take(std::uint64_t size);
  std::uint64_t TakeBigEndian(unsigned width);

  std::string_view rest_;
  Source source_;
  std::uint64_t left_ = 1;
};

template <typename Format, typename Value>
void Write(ItemWriter& out, const Value& value) {
  if constexpr (std::is_scalar_v<Value>) {
    out.Number(static_cast<std::uint64_t>(value));
  } else if constexpr (std::is_convertible_v<Value, std::string_view>) {
    out.Text(value);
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
class RecordReader {
 public:
  RecordReader(std::string_view bytes, Source source) : items_(bytes, source) {
    items_.Require(items_.Number() == Format::kVersion);
  }

  void ExpectEnd() const { items_.Require(items_.done()); }

  template <typename Value>
  void Read(Value& value) {
    if constexpr (std::is_scalar_v<Value>) {
      const auto number = items_.Number();
      value = static_cast<Value>(number);
      items_.Require(static_cast<std::uint64_t>(value) == number && Format::Allows(value));
    } else if constexpr (std::is_same_v<Value, std::string>) {
      value = items_.Text();
    } else if constexpr (requires { value.index(); }) {
      ReadChosen(value, items_.Number());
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
  template <std::size_t kIndex = 0, typename Variant>
  void ReadChosen(Variant& value, std::uint64_t index) {
    if constexpr (kIndex == std::variant_size_v<Variant>) {
      items_.Require(false);
    } else if (index == kIndex) {
      Read(value.template emplace<kIndex>());
    } else {
      ReadChosen<kIndex + 1>(value, index);
    }
  }

  template <typename Element, typename Collection>
  void ReadItems(Collection& collection) {
    for (auto left = items_.Number(); left > 0; --left) {
      Element element{};
      Read(element);
      collection.insert(collection.end(), std::move(element));
    }
  }

  ItemReader items_;
};

template <typename Format, typename... Values>
std::string Pack(const Values&... values) {
  ItemWriter out;
  out.Number(Format::kVersion);
  (Write<Format>(out, values), ...);
  return out.bytes();
}

// Raises `invalid` for anything that Pack() could not have made.
template <typename Format, typename Value>
Value Unpack(std::string_view bytes) {
  RecordReader<Format> reader(bytes, Source::kMessage);
  Value value{};
  reader.Read(value);
  reader.ExpectEnd();
  return value;
}

// For numbers and texts that stay within one side file, whose own version covers them.
struct SideFileFormat {
  static constexpr int kVersion = 0;
  static bool Allows(auto /*number*/) { return true; }
};

template <typename... Values>
std::string PackFields(const Values&... values) {
  return Pack<SideFileFormat>(values...);
}

template <typename... Values>
void UnpackFields(std::string_view bytes, Values&... values) {
  RecordReader<SideFileFormat> reader(bytes, Source::kSideFile);
  (reader.Read(values), ...);
  reader.ExpectEnd();
}

}  // namespace lockgraph::flat
