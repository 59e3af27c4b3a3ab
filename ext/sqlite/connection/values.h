#pragma once

// Between SQLite's values and ours.

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <variant>

#include "store/api.h"

namespace lockgraph::sqlite {

// Text that is JSON already.
struct Json {
  std::string text;

  bool operator==(const Json&) const = default;
};
using Cell = std::variant<std::monostate, std::int64_t, double, std::string, Json>;

// Bytes that are not plain text come back as a blob, which every driver can read.
void ReturnBytes(sqlite3_context* context, std::string_view bytes);
void ReturnCell(sqlite3_context* context, const Cell& cell);

// Room for the digits of a number that is used as a name.
using Digits = std::array<char, 20>;

std::optional<std::string_view> BytesOfOther(sqlite3_value* value, int type, Digits& digits);

// A value as a name: text as UTF-8, a blob as it is, and 7 and 7.0 as '7'. NULL gives nothing.
[[gnu::always_inline]] inline std::optional<std::string_view> BytesOf(sqlite3_value* value,
                                                                      Digits& digits) {
  const int type = sqlite3_value_type(value);
  if (type == SQLITE_TEXT) [[likely]] {
    // Asking for the size turns the text into UTF-8. Reading it as a blob then saves the copy that
    // would add a NUL.
    const auto size = static_cast<std::size_t>(sqlite3_value_bytes(value));
    const void* bytes = size != 0 ? sqlite3_value_blob(value) : nullptr;
    if (bytes != nullptr) return std::string_view(static_cast<const char*>(bytes), size);
  }
  return BytesOfOther(value, type, digits);
}

// ISO 8601 in UTC, to the millisecond.
std::string FormatTime(std::int64_t wall_us);

// The exception being handled, as SQLite should hear of it. The message is good until the handler
// ends.
struct Failure {
  int code;
  const char* message;
};
Failure CurrentFailure() noexcept;

// Runs a virtual table's method, and returns its status.
template <typename Body>
int Guarded(char*& message, Body&& body) noexcept {
  try {
    body();
    return SQLITE_OK;
  } catch (...) {
    const Failure failure = CurrentFailure();
    sqlite3_free(message);
    message = sqlite3_mprintf("%s", failure.message);
    return failure.code;
  }
}

}  // namespace lockgraph::sqlite
