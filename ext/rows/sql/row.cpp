#include "rows/sql/row.h"

#include <algorithm>
#include <array>
#include <bit>
#include <charconv>
#include <cstring>
#include <new>

#include "core/error.h"

namespace lockgraph::rows {
namespace {

// A prepared transaction's rows are stored in this encoding.
static_assert(std::endian::native == std::endian::little);
constexpr std::size_t kWordBytes = sizeof(std::uint32_t);
constexpr std::size_t kNumberBytes = sizeof(std::int64_t);

template <typename Number>
int Order(Number left, Number right) {
  return left < right ? -1 : (left > right ? 1 : 0);
}

int ClassOf(const Value& value) { return value.IsNull() ? 0 : (value.IsNumber() ? 1 : value.type); }

// A double cannot hold every integer.
int CompareMixed(std::int64_t integer, double real) {
  if (real < -0x1p63) return 1;
  if (real >= 0x1p63) return -1;
  const int whole = Order(integer, static_cast<std::int64_t>(real));
  return whole != 0 ? whole : Order(static_cast<double>(integer), real);
}

int CompareText(std::string_view left, std::string_view right, Collation collation) {
  if (collation == Collation::kNocase) {
    const auto common = static_cast<int>(std::min(left.size(), right.size()));
    const int order = common == 0 ? 0 : sqlite3_strnicmp(left.data(), right.data(), common);
    return order != 0 ? order : Order(left.size(), right.size());
  }
  if (collation == Collation::kRtrim) {
    left = left.substr(0, left.find_last_not_of(' ') + 1);
    right = right.substr(0, right.find_last_not_of(' ') + 1);
  }
  return Order(left.compare(right), 0);
}

std::string_view ContentOf(const Value& value) {
  if (!value.IsNumber()) return value.bytes;
  const void* number = &value.real;
  if (value.type == SQLITE_INTEGER) number = &value.integer;
  return {static_cast<const char*>(number), kNumberBytes};
}

}  // namespace

Value Value::Of(sqlite3_value* value) {
  const int type = sqlite3_value_type(value);
  if (type == SQLITE_NULL) return {};
  if (type == SQLITE_INTEGER) return Integer(sqlite3_value_int64(value));
  if (type == SQLITE_FLOAT) return {type, 0, sqlite3_value_double(value)};
  const void* bytes = type == SQLITE_BLOB ? sqlite3_value_blob(value) : sqlite3_value_text(value);
  const auto size = static_cast<std::size_t>(sqlite3_value_bytes(value));
  if (bytes == nullptr && (size != 0 || type == SQLITE_TEXT)) throw std::bad_alloc();
  return {type, 0, 0, {size == 0 ? "" : static_cast<const char*>(bytes), size}};
}

int Compare(const Value& left, const Value& right, Collation collation) {
  if (ClassOf(left) != ClassOf(right)) return Order(ClassOf(left), ClassOf(right));
  if (left.type == SQLITE_INTEGER) {
    return right.type == SQLITE_INTEGER ? Order(left.integer, right.integer)
                                        : CompareMixed(left.integer, right.real);
  }
  if (left.type == SQLITE_FLOAT) {
    return right.type == SQLITE_FLOAT ? Order(left.real, right.real)
                                      : -CompareMixed(right.integer, left.real);
  }
  return CompareText(left.bytes, right.bytes,
                     left.type == SQLITE_TEXT ? collation : Collation::kBinary);
}

void Return(sqlite3_context* context, const Value& value) {
  const std::string_view bytes = value.bytes;
  if (value.type == SQLITE_INTEGER) {
    sqlite3_result_int64(context, value.integer);
  } else if (value.type == SQLITE_FLOAT) {
    sqlite3_result_double(context, value.real);
  } else if (value.type == SQLITE_TEXT) {
    sqlite3_result_text64(context, bytes.data(), bytes.size(), SQLITE_TRANSIENT, SQLITE_UTF8);
  } else if (value.type == SQLITE_BLOB) {
    sqlite3_result_blob64(context, bytes.data(), bytes.size(), SQLITE_TRANSIENT);
  }
}

Row::Row(std::span<const Value> values) {
  std::size_t end = (values.size() + 1) * kWordBytes;
  std::size_t total = end;
  for (const Value& value : values) total += 1 + ContentOf(value).size();
  if (total > UINT32_MAX) Fail(Cause::kLimit, "a row cannot have ", total, " bytes");
  encoded_.resize(total);
  std::size_t words = 0;
  const auto put_word = [&](std::size_t number) {
    const auto word = static_cast<std::uint32_t>(number);
    std::memcpy(&encoded_[words++ * kWordBytes], &word, kWordBytes);
  };
  put_word(values.size());
  for (const Value& value : values) {
    const std::string_view content = ContentOf(value);
    encoded_[end++] = static_cast<char>(value.type);
    end += content.copy(encoded_.data() + end, content.size());
    put_word(end);
  }
}

Row Row::Decode(std::string_view bytes) {
  if (bytes.size() < kWordBytes) return {};
  Row row;
  row.encoded_ = bytes;
  if (row.size() >= bytes.size() / kWordBytes) return {};
  for (std::size_t slot = 0; slot < row.size(); ++slot) {
    const std::size_t start = row.Start(slot);
    const std::size_t end = row.Word(slot + 1);
    if (start >= end || end > bytes.size()) return {};
    const Value typed = {bytes[start]};
    if (typed.type < SQLITE_INTEGER || typed.type > SQLITE_NULL) return {};
    if (typed.IsNumber() && end - start != 1 + kNumberBytes) return {};
  }
  return row;
}

Value Row::operator[](std::size_t slot) const {
  const char* start = encoded_.data() + Start(slot);
  Value value = {*start++};
  if (value.type == SQLITE_INTEGER) {
    std::memcpy(&value.integer, start, kNumberBytes);
  } else if (value.type == SQLITE_FLOAT) {
    std::memcpy(&value.real, start, kNumberBytes);
  } else if (!value.IsNull()) {
    value.bytes = {start, encoded_.data() + Word(slot + 1)};
  }
  return value;
}

std::string Row::Describe() const {
  std::string text;
  for (std::size_t slot = 0; slot < size(); ++slot) {
    const Value value = (*this)[slot];
    text += slot == 0 ? "(" : ", ";
    std::array<char, 32> digits{};
    if (value.type == SQLITE_FLOAT) {
      text.append(digits.data(),
                  std::to_chars(digits.data(), digits.data() + digits.size(), value.real).ptr);
    } else if (value.type == SQLITE_INTEGER) {
      Append(text, value.integer);
    } else {
      text += value.IsNull() ? "NULL" : Quote(value.bytes);
    }
  }
  return text + ")";
}

std::uint32_t Row::Word(std::size_t index) const {
  std::uint32_t word = 0;
  std::memcpy(&word, encoded_.data() + index * kWordBytes, kWordBytes);
  return word;
}

std::size_t Row::Start(std::size_t slot) const {
  return slot == 0 ? (std::size_t{Word(0)} + 1) * kWordBytes : Word(slot);
}

}  // namespace lockgraph::rows
