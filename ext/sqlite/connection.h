#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "space/session.h"
#include "store/api.h"

namespace lockgraph::sqlite {

class Reading;

// Empty for a database that is not a file, though the memdb file system gives it a name.
std::string DatabasePath(sqlite3* db, const char* schema);

// The extension's state for one SQLite connection. Each registered function and table has a share
// in it, so it ends when the connection closes.
class Connection {
 public:
  explicit Connection(sqlite3* db) : db_(db) {}

  [[nodiscard]] sqlite3* db() const { return db_; }

  // Joins the main database's space on first use, so that loading the extension touches no file.
  space::Session& session(std::int64_t patience_ns = table::kLatchPatienceNs) {
    if (!session_ || session_->IsInherited()) [[unlikely]] {
      JoinSpace(patience_ns);
    }
    session_->file().CheckIntact();
    session_->set_patience(patience_ns);
    return *session_;
  }

  // The `timeout_ms` setting.
  std::int64_t timeout_ns = os::kForeverNs;
  // What the statements that are running have read.
  std::vector<std::weak_ptr<Reading>> readings;
  // How many calls of lock_cycles('t') are reading their table.
  int edge_reads = 0;

 private:
  void JoinSpace(std::int64_t patience_ns);

  sqlite3* db_;
  std::unique_ptr<space::Session> session_;
};

}  // namespace lockgraph::sqlite
