#include "sqlite/connection/memory_database.h"

#include <array>

namespace lockgraph::sqlite {
namespace {

// SQLite tells no name of a database in memory. These are the first members of memdb.c's
// structures, the same in every version that lockgraph loads into.
struct MemdbStore {
  std::array<sqlite3_int64, 3> sizes;
  const void* content;
  // Only a store with a shared name has one.
  const void* mutex;
};
struct MemdbFile {
  sqlite3_file base;
  const MemdbStore* store;
};

// The second figure divides each cache among the connections that use it.
bool SharesCache(sqlite3* db) {
  int whole = 0;
  int share = 0;
  int unused = 0;
  sqlite3_db_status(db, SQLITE_DBSTATUS_CACHE_USED, &whole, &unused, 0);
  sqlite3_db_status(db, SQLITE_DBSTATUS_CACHE_USED_SHARED, &share, &unused, 0);
  return share != whole;
}

}  // namespace

space::MemoryDatabase IdentifyMemoryDatabase(sqlite3* db) {
  sqlite3_vfs* vfs = nullptr;
  sqlite3_file* file = nullptr;
  sqlite3_file_control(db, "main", SQLITE_FCNTL_VFS_POINTER, &vfs);
  sqlite3_file_control(db, "main", SQLITE_FCNTL_FILE_POINTER, &file);
  if (vfs == sqlite3_vfs_find("memdb") && file != nullptr && file->pMethods != nullptr) {
    const MemdbStore* store = reinterpret_cast<const MemdbFile*>(file)->store;
    if (store->mutex != nullptr) return {store, [] { return true; }};
  }
  // A shared cache has one pager, and so one file object.
  return {file, [db] { return SharesCache(db); }};
}

}  // namespace lockgraph::sqlite
