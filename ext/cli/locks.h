#pragma once

// Two ways into a database's space. Neither takes or waits for a lock on the database itself.

#include <memory>
#include <string>
#include <string_view>

#include "lock/joined_session.h"
#include "store/database.h"

namespace lockgraph::cli {

// The real path. Raises where the file is not a database, so that a typo makes no side file.
std::string FindDatabase(const std::string& typed);

// For ext/space.
std::unique_ptr<lock::JoinedSession> OpenSession(
    const std::string& database, const table::Interrupted& interrupted = [] { return false; });

// For the SQL functions.
class SqlLocks {
 public:
  explicit SqlLocks(const std::string& database);

  // The one value of a query, as text. Raises the extension's error as it was.
  template <typename... Values>
  std::string Value(std::string_view sql, const Values&... values) {
    store::Statement statement(db_.get(), sql, "cannot query the locks");
    return FirstValue(statement.With(values...));
  }

  // From any thread.
  void Interrupt() const { sqlite3_interrupt(db_.get()); }

 private:
  std::string FirstValue(store::Statement& statement);

  store::Database db_;
};

}  // namespace lockgraph::cli
