#pragma once

#include <cstdint>
#include <memory>
#include <stdexcept>
#include <string>
#include <string_view>

#include "store/api.h"

namespace lockgraph::store {

// One of SQLite's own errors, which reaches the application with its code and text unchanged.
class SqlError : public std::runtime_error {
 public:
  SqlError(int code, const std::string& message) : std::runtime_error(message), code_(code) {}
  [[nodiscard]] int code() const { return code_; }

 private:
  int code_;
};

// Raises the connection's last error as `interrupted`, `timeout` or `io`, after `doing`.
[[noreturn]] void FailSql(sqlite3* db, std::string_view doing);

// A name as an SQL identifier.
std::string QuoteIdentifier(std::string_view name);

// Runs statements that return nothing of interest. `doing` begins the message of any error.
void Execute(sqlite3* db, const std::string& sql, std::string_view doing);

// Whether sqlite3_interrupt() has been called during the statement that is running.
bool IsInterrupted(sqlite3* db);

// The SQL of the statement that is being stepped, or empty. Good for as long as that step lasts.
std::string_view RunningStatement(sqlite3* db);

// Finalizes a statement that was kept between calls, unless that is done: some drivers finalize
// every statement that they find before they close.
void FinalizeKept(sqlite3* db, sqlite3_stmt* statement);

class Statement {
 public:
  // `doing` begins the message of any error.
  Statement(sqlite3* db, std::string_view sql, std::string doing);

  // Starts it afresh with these parameters.
  template <typename... Values>
  Statement& With(const Values&... values) {
    Reset();
    int index = 0;
    (Bind(++index, values), ...);
    return *this;
  }

  // Whether there is another row.
  bool Step();
  void Reset() { sqlite3_reset(get()); }

  [[nodiscard]] bool IsNull(int column) const {
    return sqlite3_column_type(get(), column) == SQLITE_NULL;
  }
  [[nodiscard]] std::int64_t Integer(int column) const {
    return sqlite3_column_int64(get(), column);
  }
  // Text, or a blob's bytes. Good until the next step.
  [[nodiscard]] std::string_view Bytes(int column) const;
  [[nodiscard]] sqlite3_stmt* get() const { return statement_.get(); }
  [[nodiscard]] sqlite3_stmt* release() { return statement_.release(); }

 private:
  struct Finalize {
    void operator()(sqlite3_stmt* statement) const { sqlite3_finalize(statement); }
  };
  void Bind(int index, std::int64_t value);
  // As text, or as a blob where the bytes are not plain text.
  void Bind(int index, std::string_view value);
  void Bind(int index, std::nullptr_t);
  void Check(int status) const;

  std::unique_ptr<sqlite3_stmt, Finalize> statement_;
  std::string doing_;
};

struct Close {
  void operator()(sqlite3* db) const { sqlite3_close(db); }
};
using Database = std::unique_ptr<sqlite3, Close>;

// Opens a file that exists, or ":memory:".
Database Open(const std::string& path);

}  // namespace lockgraph::store
