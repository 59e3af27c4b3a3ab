#pragma once

// SQL values and rows, compared as SQLite compares them.

#include <boost/container/small_vector.hpp>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>

#include "store/api.h"

namespace lockgraph::rows {

enum class Collation : std::uint8_t { kBinary, kNocase, kRtrim };

// Its bytes belong to whatever it was read from.
struct Value {
  int type = SQLITE_NULL;
  std::int64_t integer = 0;
  double real = 0;
  std::string_view bytes;

  static Value Integer(std::int64_t number) { return {SQLITE_INTEGER, number}; }
  static Value Text(std::string_view text) { return {SQLITE_TEXT, 0, 0, text}; }
  static Value Blob(std::string_view blob) { return {SQLITE_BLOB, 0, 0, blob}; }
  static Value Of(sqlite3_value* value);

  [[nodiscard]] bool IsNull() const { return type == SQLITE_NULL; }
  [[nodiscard]] bool IsNumber() const { return type == SQLITE_INTEGER || type == SQLITE_FLOAT; }
  // The same type and content, so 1 is not 1.0.
  bool operator==(const Value&) const = default;
};

using Values = boost::container::small_vector<Value, 8>;

// Negative, zero or positive, in the order of an index.
int Compare(const Value& left, const Value& right, Collation collation);

void Return(sqlite3_context* context, const Value& value);

// Values in one allocation: their count, where each ends, and then each one's type and content.
// One without values stands for no row.
class Row {
 public:
  Row() = default;
  explicit Row(std::span<const Value> values);
  explicit Row(const Values& values) : Row(std::span(values.data(), values.size())) {}
  // Gives no row for bytes that encoded() cannot have returned.
  static Row Decode(std::string_view bytes);

  explicit operator bool() const { return !encoded_.empty(); }
  [[nodiscard]] std::size_t size() const { return encoded_.empty() ? 0 : Word(0); }
  Value operator[](std::size_t slot) const;
  // As SQL, for a message.
  [[nodiscard]] std::string Describe() const;
  [[nodiscard]] const std::string& encoded() const { return encoded_; }

 private:
  [[nodiscard]] std::uint32_t Word(std::size_t index) const;
  [[nodiscard]] std::size_t Start(std::size_t slot) const;

  std::string encoded_;
};

}  // namespace lockgraph::rows
