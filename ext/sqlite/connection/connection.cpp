#include "sqlite/connection/connection.h"

#include "space/moving.h"
#include "space/open.h"
#include "sqlite/connection/memory_database.h"
#include "store/database.h"

namespace lockgraph::sqlite {

std::string DatabasePath(sqlite3* db, const char* schema) {
  sqlite3_vfs* vfs = nullptr;
  sqlite3_file_control(db, schema, SQLITE_FCNTL_VFS_POINTER, &vfs);
  const char* path = sqlite3_db_filename(db, schema);
  if (path == nullptr || (vfs != nullptr && vfs == sqlite3_vfs_find("memdb"))) return "";
  return os::CanonicalSpelling(path);
}

table::Interrupted Connection::Interruption() const {
  return [db = db_] { return store::IsInterrupted(db); };
}

std::shared_ptr<lock::Space> Connection::OpenSpace(const std::string& database_path) const {
  const std::string path = database_path.empty() ? DatabasePath(db_, "main") : database_path;
  if (path.empty()) return space::OpenSpace(IdentifyMemoryDatabase(db_), Interruption());
  return space::OpenSpace(path, Interruption());
}

void Connection::JoinSpace(std::int64_t latch_timeout_ns) {
  session_.reset();
  StartSession(OpenSpace(space_path_), latch_timeout_ns);
}

void Connection::StartSession(std::shared_ptr<lock::Space> space, std::int64_t latch_timeout_ns) {
  session_ =
      std::make_unique<lock::JoinedSession>(std::move(space), Interruption(), latch_timeout_ns);
  session_->running_statement = [db = db_] { return store::RunningStatement(db); };
}

void Connection::UseSpace(const std::string& database_path) {
  if (database_path.empty() && space_path_.empty()) return;
  std::shared_ptr<lock::Space> space = OpenSpace(database_path);
  std::string real_path = database_path.empty() ? "" : space->database().value().real_path;
  if (!HasJoined()) {
    StartSession(std::move(space), table::kLatchTimeoutNs);
  } else if (space != session_->space) {
    session_ = space::MoveSession(session(), std::move(space));
  }
  space_path_ = std::move(real_path);
}

}  // namespace lockgraph::sqlite
