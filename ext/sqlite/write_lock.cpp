#include "sqlite/write_lock.h"

#include "space/acquire.h"
#include "space/sql_transaction.h"

namespace lockgraph::sqlite {

std::string WriteLockName(sqlite3* db, const char* schema) {
  const std::string path = DatabasePath(db, schema);
  return path.empty() ? "" : "sqlite:write:" + path;
}

WriteTurn::WriteTurn(Connection& connection, const char* schema, std::int64_t timeout_ns)
    : connection_(connection) {
  if (sqlite3_txn_state(connection.db(), schema) != SQLITE_TXN_NONE) return;
  name_ = WriteLockName(connection.db(), schema);
  if (name_.empty()) return;
  space::Acquire(connection.session(), {name_, {}, Mode::kX, Scope::kFileLock}, timeout_ns,
                 space::OnTimeout::kRaise);
}

WriteTurn::~WriteTurn() {
  if (name_.empty()) return;
  connection_.IfJoined([&](space::Session& session) {
    space::GiveBack(session, {name_, {}, Mode::kX, Scope::kFileLock});
  });
}

}  // namespace lockgraph::sqlite
