#include "sqlite/connection.h"

#include "store/database.h"

namespace lockgraph::sqlite {
namespace {

// Empty for a database that is not a file, though the memdb file system gives it a name.
std::string MainDatabasePath(sqlite3* db) {
  sqlite3_vfs* vfs = nullptr;
  sqlite3_file_control(db, "main", SQLITE_FCNTL_VFS_POINTER, &vfs);
  const char* path = sqlite3_db_filename(db, "main");
  return path == nullptr || (vfs != nullptr && vfs == sqlite3_vfs_find("memdb")) ? "" : path;
}

}  // namespace

void Connection::JoinSpace() {
  session_.reset();
  const table::Interrupted interrupted = [db = db_] { return store::IsInterrupted(db); };
  session_ = std::make_unique<space::Session>(
      space::Space::Open(MainDatabasePath(db_), interrupted), interrupted);
}

}  // namespace lockgraph::sqlite
