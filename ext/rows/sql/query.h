#pragma once

// Statements on a user's database. Their errors are SQLite's own, raised as store::SqlError.

#include <compare>
#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "rows/sql/row.h"
#include "store/database.h"

namespace lockgraph::rows {

[[noreturn]] void RaiseLastError(sqlite3* db);

// Opens a connection that only this extension uses.
store::Database OpenPrivate(const std::string& path, int flags, const char* vfs);

// One use of a prepared statement, which is reset at the end.
class Query {
 public:
  Query() = default;
  // For a statement that is used once.
  Query(sqlite3* db, const std::string& sql) : statement_(Prepare(db, sql)) {}
  Query(Query&&) = default;
  Query& operator=(Query&& other) noexcept;
  ~Query() {
    if (statement_) sqlite3_reset(statement_.get());
  }

  explicit operator bool() const { return statement_ != nullptr; }
  // Binds the next parameter. The bytes must last until the last step.
  Query& Bind(const Value& value);
  // The same for each of them.
  Query& Bind(const Row& values);
  // Whether there is another row.
  bool Step();
  // Whether it ran, row or no row.
  bool StepUnlessBusy();
  // For cleaning up, where an error cannot be raised.
  void TryStep() noexcept { sqlite3_step(statement_.get()); }

  // Good until the next step.
  Value operator[](int column) const { return Value::Of(Raw(column)); }
  // It is protected enough: all of this runs under the application's connection's mutex.
  [[nodiscard]] sqlite3_value* Raw(int column) const {
    return sqlite3_column_value(statement_.get(), column);
  }
  [[nodiscard]] std::string Text(int column) const { return std::string((*this)[column].bytes); }
  [[nodiscard]] Row ReadRow() const;

 private:
  friend class QueryCache;
  using Prepared = std::shared_ptr<sqlite3_stmt>;

  explicit Query(Prepared statement) : statement_(std::move(statement)) {}
  static Prepared Prepare(sqlite3* db, const std::string& sql);

  Prepared statement_;
  int bound_ = 0;
};

// Runs it once, and returns the integer in its first row, or 0.
std::int64_t RunOnce(sqlite3* db, const std::string& sql);

// For cleaning up, where an error cannot be raised. Returns whether it ran.
inline bool Try(sqlite3* db, const char* sql) noexcept {
  return sqlite3_exec(db, sql, nullptr, nullptr, nullptr) == SQLITE_OK;
}

template <typename Body>
class OnExit {
 public:
  explicit OnExit(Body body) : body_(std::move(body)) {}
  ~OnExit() { body_(); }
  OnExit(const OnExit&) = delete;
  OnExit& operator=(const OnExit&) = delete;

 private:
  Body body_;
};

// Prepared statements by what they are for, so that their text is built only once.
class QueryCache {
 public:
  struct Key {
    // Any address that stands for the kind of statement, such as a string literal's.
    const void* kind;
    std::uint64_t shape = 0;
    std::uint64_t columns = 0;

    auto operator<=>(const Key&) const = default;  // NOLINT(modernize-use-nullptr)
  };

  template <typename MakeSql>
  Query Get(sqlite3* db, const Key& key, MakeSql&& make_sql) {
    if (Query idle = FindIdle(db, key)) return idle;
    return Add(db, key, make_sql());
  }
  Query Get(sqlite3* db, const char* literal) {
    return Get(db, {literal}, [&] { return literal; });
  }
  // Those in use are finalized when their use ends.
  void Clear() { statements_.clear(); }

 private:
  Query FindIdle(sqlite3* db, const Key& key);
  Query Add(sqlite3* db, const Key& key, const std::string& sql);

  std::multimap<std::pair<sqlite3*, Key>, Query::Prepared> statements_;
};

}  // namespace lockgraph::rows
