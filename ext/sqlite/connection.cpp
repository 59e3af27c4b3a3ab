#include "sqlite/connection.h"

#include "store/database.h"

namespace lockgraph::sqlite {

std::string DatabasePath(sqlite3* db, const char* schema) {
  sqlite3_vfs* vfs = nullptr;
  sqlite3_file_control(db, schema, SQLITE_FCNTL_VFS_POINTER, &vfs);
  const char* path = sqlite3_db_filename(db, schema);
  return path == nullptr || (vfs != nullptr && vfs == sqlite3_vfs_find("memdb")) ? "" : path;
}

void Connection::JoinSpace(std::int64_t patience_ns) {
  session_.reset();
  const table::Interrupted interrupted = [db = db_] { return store::IsInterrupted(db); };
  session_ = std::make_unique<space::Session>(
      space::Space::Open(DatabasePath(db_, "main"), interrupted), interrupted, patience_ns);
}

}  // namespace lockgraph::sqlite
