#pragma once

#include <sqlite3.h>

#include <concepts>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

namespace lockgraph::bench {

// The lockgraph.so that connections load.
std::string& ExtensionPath();

class Statement;

// Opened as an application would open it, with SQLite's defaults.
class Connection {
 public:
  enum Kind : std::uint8_t { kWithExtension, kPlain };
  explicit Connection(const std::string& path, Kind kind = kWithExtension);

  [[nodiscard]] sqlite3* handle() const { return handle_.get(); }
  // Runs any number of statements.
  void Execute(const std::string& sql) const;
  // The first value of one statement, with the arguments bound to its parameters.
  template <typename... Arguments>
  std::int64_t Integer(std::string_view sql, const Arguments&... arguments) const;
  template <typename... Arguments>
  std::string Text(std::string_view sql, const Arguments&... arguments) const;
  // A row of lock_stats, or 0 where there is none.
  [[nodiscard]] std::int64_t Stat(std::string_view name) const;

 private:
  std::unique_ptr<sqlite3, int (*)(sqlite3*)> handle_{nullptr, sqlite3_close_v2};
};

// Errors give up with SQLite's message, except in Try.
class Statement {
 public:
  Statement(const Connection& connection, std::string_view sql);

  // Binds parameters 1, 2, ... Text is not copied, so it must outlive the run.
  template <typename... Arguments>
  Statement& Bind(const Arguments&... arguments) {
    [[maybe_unused]] int position = 0;
    (BindOne(++position, arguments), ...);
    return *this;
  }

  // One step and a reset. Returns SQLITE_OK or the error's code; Error() then has its message.
  template <typename... Arguments>
  [[nodiscard]] int Try(const Arguments&... arguments) {
    Bind(arguments...);
    sqlite3_step(handle_.get());
    return sqlite3_reset(handle_.get());
  }
  template <typename... Arguments>
  void Run(const Arguments&... arguments) {
    if (Try(arguments...) != SQLITE_OK) Throw();
  }
  // Run, returning the first value.
  template <typename... Arguments>
  std::int64_t Integer(const Arguments&... arguments) {
    const std::int64_t value = Bind(arguments...).Next() ? IntegerAt(0) : 0;
    Reset();
    return value;
  }
  template <typename... Arguments>
  std::string Text(const Arguments&... arguments) {
    std::string value(Bind(arguments...).Next() ? TextAt(0) : "");
    Reset();
    return value;
  }

  // Steps to the next row. After the last it is ready to run again.
  bool Next();
  void Reset();
  [[nodiscard]] std::int64_t IntegerAt(int column) const;
  [[nodiscard]] double RealAt(int column) const;
  // Valid until the next step. Empty for NULL.
  [[nodiscard]] std::string_view TextAt(int column) const;

  [[nodiscard]] std::string_view Error() const;
  [[noreturn]] void Throw() const;

 private:
  void BindOne(int position, std::string_view text) {
    sqlite3_bind_text(handle_.get(), position, text.data(), static_cast<int>(text.size()),
                      SQLITE_STATIC);
  }
  void BindOne(int position, std::integral auto value) {
    sqlite3_bind_int64(handle_.get(), position, static_cast<sqlite3_int64>(value));
  }
  void BindOne(int position, double value) { sqlite3_bind_double(handle_.get(), position, value); }
  void BindOne(int position, std::nullptr_t) { sqlite3_bind_null(handle_.get(), position); }

  std::unique_ptr<sqlite3_stmt, int (*)(sqlite3_stmt*)> handle_{nullptr, sqlite3_finalize};
};

template <typename... Arguments>
std::int64_t Connection::Integer(std::string_view sql, const Arguments&... arguments) const {
  return Statement(*this, sql).Integer(arguments...);
}

template <typename... Arguments>
std::string Connection::Text(std::string_view sql, const Arguments&... arguments) const {
  return Statement(*this, sql).Text(arguments...);
}

}  // namespace lockgraph::bench
