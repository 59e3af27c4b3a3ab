#include "sqlite/connection.h"

#include "space/moving.h"
#include "sqlite/memory_database.h"
#include "sqlite/transaction.h"
#include "sqlite/write_queue.h"
#include "store/database.h"

namespace lockgraph::sqlite {

std::string DatabasePath(sqlite3* db, const char* schema) {
  sqlite3_vfs* vfs = nullptr;
  sqlite3_file_control(db, schema, SQLITE_FCNTL_VFS_POINTER, &vfs);
  const char* path = sqlite3_db_filename(db, schema);
  return path == nullptr || (vfs != nullptr && vfs == sqlite3_vfs_find("memdb")) ? "" : path;
}

Connection::Connection(sqlite3* db)
    : db_(db),
      transaction_(std::make_unique<Transaction>(*this)),
      write_queue_(std::make_unique<WriteQueue>(*this)) {}

Connection::~Connection() = default;

table::Interrupted Connection::Interruption() const {
  return [db = db_] { return store::IsInterrupted(db); };
}

std::shared_ptr<space::Space> Connection::OpenSpace(const std::string& database_path) const {
  const std::string path = database_path.empty() ? DatabasePath(db_, "main") : database_path;
  if (path.empty()) return space::Space::Open(IdentifyMemoryDatabase(db_), Interruption());
  return space::Space::Open(path, Interruption());
}

void Connection::JoinSpace(std::int64_t patience_ns) {
  session_.reset();
  session_ = std::make_unique<space::Session>(OpenSpace(space_path_), Interruption(), patience_ns);
}

void Connection::UseSpace(const std::string& database_path) {
  if (database_path.empty() && space_path_.empty()) return;
  std::shared_ptr<space::Space> space = OpenSpace(database_path);
  std::string real_path = database_path.empty() ? "" : space->database().value().real_path;
  if (!HasJoined()) {
    session_ = std::make_unique<space::Session>(std::move(space), Interruption());
  } else if (space != session_->space) {
    session_ = MoveSession(session(), std::move(space));
  }
  space_path_ = std::move(real_path);
}

}  // namespace lockgraph::sqlite
