#include "sqlite/connection/values.h"

#include <charconv>
#include <chrono>
#include <cstdio>
#include <new>

#include "core/error.h"
#include "store/database.h"

namespace lockgraph::sqlite {
namespace {

std::string_view WriteDigits(std::int64_t number, Digits& digits) {
  return {digits.data(), std::to_chars(digits.data(), digits.data() + digits.size(), number).ptr};
}

}  // namespace

void ReturnBytes(sqlite3_context* context, std::string_view bytes) {
  const char* start = bytes.empty() ? "" : bytes.data();
  if (IsPlainText(bytes)) {
    sqlite3_result_text64(context, start, bytes.size(), SQLITE_TRANSIENT, SQLITE_UTF8);
  } else {
    sqlite3_result_blob64(context, start, bytes.size(), SQLITE_TRANSIENT);
  }
}

void ReturnCell(sqlite3_context* context, const Cell& cell) {
  if (const auto* integer = std::get_if<std::int64_t>(&cell)) {
    sqlite3_result_int64(context, *integer);
  } else if (const auto* real = std::get_if<double>(&cell)) {
    sqlite3_result_double(context, *real);
  } else if (const auto* bytes = std::get_if<std::string>(&cell)) {
    ReturnBytes(context, *bytes);
  } else if (const auto* json = std::get_if<Json>(&cell)) {
    sqlite3_result_text64(context, json->text.data(), json->text.size(), SQLITE_TRANSIENT,
                          SQLITE_UTF8);
  }
}

std::optional<std::string_view> BytesOfOther(sqlite3_value* value, int type, Digits& digits) {
  if (type == SQLITE_NULL) return std::nullopt;
  if (type == SQLITE_INTEGER) return WriteDigits(sqlite3_value_int64(value), digits);
  // JavaScript drivers bind every number as a float.
  const auto whole = type == SQLITE_FLOAT ? AsInteger(sqlite3_value_double(value)) : std::nullopt;
  if (whole) return WriteDigits(*whole, digits);
  const void* bytes = type == SQLITE_BLOB ? sqlite3_value_blob(value) : sqlite3_value_text(value);
  const auto size = static_cast<std::size_t>(sqlite3_value_bytes(value));
  if (bytes == nullptr && (size != 0 || type != SQLITE_BLOB)) throw std::bad_alloc();
  return std::string_view(static_cast<const char*>(bytes), size);
}

std::string FormatTime(std::int64_t wall_us) {
  namespace chrono = std::chrono;
  const chrono::sys_time<chrono::milliseconds> at{chrono::milliseconds(wall_us / 1000)};
  const auto day = chrono::floor<chrono::days>(at);
  const chrono::year_month_day date(day);
  const auto ms = static_cast<int>((at - day).count());
  std::array<char, 64> text{};
  std::snprintf(text.data(), text.size(), "%d-%02u-%02uT%02d:%02d:%02d.%03dZ", int{date.year()},
                unsigned{date.month()}, unsigned{date.day()}, ms / 3'600'000, ms / 60'000 % 60,
                ms / 1000 % 60, ms % 1000);
  return text.data();
}

Failure CurrentFailure() noexcept {
  try {
    throw;
  } catch (const Error& error) {
    if (error.cause() == Cause::kInterrupted) return {SQLITE_INTERRUPT, error.what()};
    const bool may_retry = IsAbort(error.cause()) || error.cause() == Cause::kConflict;
    return {may_retry ? SQLITE_ABORT : SQLITE_ERROR, error.what()};
  } catch (const store::SqlError& error) {
    return {error.code(), error.what()};
  } catch (const std::bad_alloc&) {
    return {SQLITE_ERROR, "lockgraph: limit: out of memory"};
  } catch (...) {
    return {SQLITE_ERROR, "lockgraph: io: the lock table is in a state that it should never reach"};
  }
}

}  // namespace lockgraph::sqlite
