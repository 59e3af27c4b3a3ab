#include "rows/tables/lock_names.h"

#include <algorithm>
#include <array>
#include <charconv>

#include "core/limits.h"
#include "core/sql_tokens.h"

namespace lockgraph::rows {
namespace {

template <typename Number>
void SpellNumber(std::string& name, Number number) {
  std::array<char, 32> digits{};
  name.append(digits.data(),
              std::to_chars(digits.data(), digits.data() + digits.size(), number).ptr);
}

void Spell(std::string& name, const Value& value, Collation collation) {
  std::string_view bytes = value.bytes;
  if (collation == Collation::kRtrim && value.type == SQLITE_TEXT) {
    bytes = bytes.substr(0, bytes.find_last_not_of(' ') + 1);
  }
  bytes = bytes.substr(0, kMaxNameBytes);
  if (value.IsNull()) {
    name += "NULL";
  } else if (value.type == SQLITE_INTEGER) {
    SpellNumber(name, value.integer);
  } else if (value.type == SQLITE_FLOAT) {
    const auto whole =
        static_cast<std::int64_t>(value.real >= -0x1p63 && value.real < 0x1p63 ? value.real : 0);
    static_cast<double>(whole) == value.real ? SpellNumber(name, whole)
                                             : SpellNumber(name, value.real);
  } else if (value.type == SQLITE_BLOB) {
    constexpr std::string_view kHex = "0123456789abcdef";
    name += "x'";
    for (const char byte : bytes) name += {kHex[(byte >> 4) & 15], kHex[byte & 15]};
    name += '\'';
  } else if (collation == Collation::kNocase) {
    // It compares nothing after a NUL.
    name += LowerCase(bytes.substr(0, bytes.find('\0')));
  } else {
    name += bytes;
  }
}

template <typename ValueAt>
std::string SpellKey(const Definition& table, const Index& index, std::size_t count,
                     ValueAt&& value_at) {
  std::string name;
  if (&index != &table.indexes[table.primary] || count != index.parts.size()) {
    for (std::size_t part = 0; part < std::min(count, index.labels.size()); ++part) {
      name.append(part == 0 ? "" : ",").append(index.labels[part]);
    }
    name += '=';
  }
  for (std::size_t part = 0; part < count; ++part) {
    if (part != 0) name += ',';
    Spell(name, value_at(part), index.parts[part].collation);
  }
  return name;
}

}  // namespace

std::string KeyName(const Definition& table, const Index& index, const Values& values) {
  return SpellKey(table, index, values.size(), [&](std::size_t part) { return values[part]; });
}

std::string KeyName(const Definition& table, const Index& index, const Row& row,
                    std::size_t count) {
  return SpellKey(table, index, count,
                  [&](std::size_t part) { return row[index.parts[part].slot]; });
}

std::string RowName(const Definition& table, const Row& row) {
  const Index& primary = table.indexes[table.primary];
  const Index& index = HasNull(row, primary.parts) ? table.identity() : primary;
  return KeyName(table, index, row, index.parts.size());
}

}  // namespace lockgraph::rows
