#pragma once

#include "store/api.h"

namespace lockgraph::store {

// Makes all commits so far to a main database in WAL mode durable. Returns whether it could.
[[nodiscard]] inline bool SyncWal(sqlite3* db) {
  sqlite3_file* wal = nullptr;
  sqlite3_file_control(db, "main", SQLITE_FCNTL_JOURNAL_POINTER, &wal);
  return wal != nullptr && wal->pMethods != nullptr &&
         wal->pMethods->xSync(wal, SQLITE_SYNC_NORMAL | SQLITE_SYNC_DATAONLY) == SQLITE_OK;
}

}  // namespace lockgraph::store
