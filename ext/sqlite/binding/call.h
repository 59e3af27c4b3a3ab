#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string_view>

#include "core/mode.h"
#include "lock/session.h"
#include "sqlite/connection/connection.h"
#include "sqlite/connection/values.h"

namespace lockgraph::sqlite {

class Call;

struct Function {
  // As the manual writes it, such as "lock_release(name, mode, site)". It gives the function its
  // name and its greatest number of arguments, and errors quote it.
  std::string_view usage;
  int required;
  void (*run)(Call&);
  // Only then may a stored view or trigger call it.
  bool only_reads = false;
  // Makes it an aggregate, for which `run` takes each row.
  void (*finish)(sqlite3_context*) = nullptr;
};

// Raises `io` where SQLite refuses.
void RegisterFunctions(const std::shared_ptr<Connection>& connection,
                       std::span<const Function> functions);

// One call of an SQL function. Each argument reader raises `invalid` for a value that it cannot
// use, and takes a missing argument as NULL.
class Call {
 public:
  static constexpr int kMaxArguments = 4;

  Call(Connection& connection, const Function& function, sqlite3_context* context,
       std::span<sqlite3_value*> arguments)
      : connection_(connection), function_(function), context_(context), arguments_(arguments) {}

  [[nodiscard]] Connection& connection() const { return connection_; }
  [[nodiscard]] Session& session() const { return connection_.session(); }
  [[nodiscard]] sqlite3_context* context() const { return context_; }
  [[nodiscard]] std::size_t size() const { return arguments_.size(); }
  [[nodiscard]] sqlite3_value* value(std::size_t index) const { return arguments_[index]; }

  [[nodiscard]] bool IsNull(std::size_t index) const {
    return index >= size() || sqlite3_value_type(value(index)) == SQLITE_NULL;
  }
  std::optional<std::string_view> Bytes(std::size_t index) {
    return index < size() ? BytesOf(value(index), digits_[index]) : std::nullopt;
  }
  // 1 to `max_bytes` bytes, and not NULL.
  std::string_view Name(std::size_t index, std::size_t max_bytes = kMaxNameBytes) {
    const auto bytes = Bytes(index);
    if (!bytes || bytes->empty() || bytes->size() > max_bytes) [[unlikely]] {
      RefuseName(index, max_bytes);
    }
    return *bytes;
  }
  std::string_view TxnName(std::size_t index) { return Name(index, kMaxLabelBytes); }
  std::int64_t Integer(std::size_t index);
  // Milliseconds in, nanoseconds out. Negative, or beyond 292 years, is os::kForeverNs.
  std::int64_t Timeout(std::size_t index, std::int64_t default_ns) {
    return IsNull(index) ? default_ns : ReadDuration(index, os::kMillisecondNs);
  }
  std::int64_t ReadDuration(std::size_t index, std::int64_t unit_ns);
  std::optional<Mode> OptionalMode(std::size_t index) {
    return IsNull(index) ? std::nullopt : std::optional(ReadMode(index));
  }
  SiteRef Site(std::size_t index) { return IsNull(index) ? SiteRef() : ReadSite(index); }

  // "<parameter> cannot be <value>: it <must>; the call is <usage>".
  [[noreturn]] void Refuse(std::size_t index, std::string_view must, Cause cause = Cause::kInvalid);

  void Return(std::int64_t number) const { sqlite3_result_int64(context_, number); }
  void Return(std::string_view bytes) const { ReturnBytes(context_, bytes); }
  void Return(const Json& json) const { ReturnCell(context_, json); }
  // As if it had been raised.
  [[gnu::noinline]] void ReturnReportedAbort() const;

 private:
  Mode ReadMode(std::size_t index);
  SiteRef ReadSite(std::size_t index);
  [[noreturn]] void RefuseName(std::size_t index, std::size_t max_bytes);

  Connection& connection_;
  const Function& function_;
  sqlite3_context* context_;
  std::span<sqlite3_value*> arguments_;
  std::array<Digits, kMaxArguments> digits_;
};

}  // namespace lockgraph::sqlite
