#include "rows/tables/file_writer.h"

#include <algorithm>
#include <utility>

#include "core/error.h"
#include "os/clock.h"
#include "os/failure_point.h"

namespace lockgraph::rows {
namespace {

constexpr std::int64_t kSynchronousNormal = 1;
constexpr std::int64_t kSynchronousFull = 2;
constexpr std::int64_t kSynchronousExtra = 3;
// About as long as another core takes to commit, which is cheaper to wait out than to sleep
// through.
constexpr int kTriesBeforeQueueing = 8;
constexpr int kMostCommitsOutOfTurn = 16;
// How long a checkpoint waits for writers and readers.
constexpr std::int64_t kCheckpointTimeoutNs = 400 * os::kMicrosecondNs;

}  // namespace

void FileWriter::Configure(bool must_sync) {
  sqlite3* db = file_.Private().db;
  if (!file_.is_wal()) file_.BeginRead(file_.Private());
  if (synchronous_ < 0) {
    for (const char* pragma : {"secure_delete", "journal_size_limit"}) {
      RunOnce(db, Concat("PRAGMA ", pragma, " = ", file_.ApplicationSetting(pragma)));
    }
  }
  if (synchronous_ < 0 && sqlite3_api->wal_hook != nullptr) {
    checkpoint_frames_ = file_.ApplicationSetting("wal_autocheckpoint");
    sqlite3_wal_hook(
        db,
        [](void* self, sqlite3*, const char*, int frames) {
          static_cast<FileWriter*>(self)->frames_ = frames;
          return SQLITE_OK;
        },
        this);
  }
  const std::int64_t wanted =
      must_sync ? kSynchronousExtra : file_.ApplicationSetting("synchronous");
  syncs_ = wanted >= kSynchronousFull;
  // Commit() syncs a WAL after it has left the write lock.
  const std::int64_t level = file_.is_wal() ? std::min(wanted, kSynchronousNormal) : wanted;
  if (level != synchronous_) RunOnce(db, Concat("PRAGMA synchronous = ", level));
  synchronous_ = level;
}

bool FileWriter::TryBegin(std::int64_t deadline_ns) {
  const Route route = file_.Private();
  Query begin = file_.queries(route).Get(route.db, "BEGIN EXCLUSIVE");
  return file_.StepWaiting(begin, deadline_ns);
}

void FileWriter::Begin(bool must_sync) {
  Configure(must_sync);
  if (!rollback_) rollback_ = Query(file_.Private().db, "ROLLBACK");
  if (++commits_out_of_turn_ <= kMostCommitsOutOfTurn) {
    for (int tries = 0; tries < kTriesBeforeQueueing; ++tries) {
      if (TryBegin(0)) return;
    }
  }
  commits_out_of_turn_ = 0;
  const std::int64_t timeout_ns = file_.BusyTimeoutNs();
  const std::int64_t deadline_ns = os::DeadlineAfter(timeout_ns);
  has_turn_ = file_.host().TakeTurn(file_.schema(), timeout_ns);
  try {
    if (!TryBegin(deadline_ns)) throw store::SqlError(SQLITE_BUSY, sqlite3_errstr(SQLITE_BUSY));
  } catch (...) {
    EndTurn();
    throw;
  }
}

void FileWriter::EndTurn() noexcept {
  if (std::exchange(has_turn_, false)) file_.host().EndTurn(file_.schema());
}

void FileWriter::Commit() {
  const Route route = file_.Private();
  frames_ = 0;
  file_.queries(route).Get(route.db, "COMMIT").Step();
  file_.NoteGrantOrCommit(true);
  EndTurn();
  os::FailurePoint("rows.written");
  if (syncs_) SyncWal();
  CheckpointIfDue();
}

void FileWriter::Rollback() noexcept {
  sqlite3* db = file_.Private().db;
  if (rollback_ && sqlite3_get_autocommit(db) == 0) {
    // It is used once, as undoing a change to the schema makes every statement compile again.
    std::exchange(rollback_, {}).TryStep();
  }
  EndTurn();
}

// Others commit meanwhile, and the kernel serves several such calls with one flush. A checkpoint
// that has taken these frames out of the WAL has synced them itself.
void FileWriter::SyncWal() {
  if (!file_.is_wal()) return;
  sqlite3_file* wal = nullptr;
  sqlite3_file_control(file_.Private().db, "main", SQLITE_FCNTL_JOURNAL_POINTER, &wal);
  if (wal == nullptr || wal->pMethods == nullptr ||
      wal->pMethods->xSync(wal, SQLITE_SYNC_NORMAL | SQLITE_SYNC_DATAONLY) != SQLITE_OK) {
    Fail(Cause::kIo, "cannot sync ", Printable(file_.path()),
         "-wal, so a power cut may undo what was last committed there");
  }
}

// SQLite restarts the WAL only where a write finds it checkpointed to its end. With writers side by
// side, its own passive checkpoints never get there. So a passive one does the bulk while the
// others go on, and a second holds them back for the rest.
void FileWriter::CheckpointIfDue() noexcept {
  if (frames_ == 0 || checkpoint_frames_ <= 0) return;
  if (frames_ < checkpoint_frames_) next_checkpoint_frames_ = 0;
  if (frames_ < std::max(checkpoint_frames_, next_checkpoint_frames_)) return;
  // A reader may be in the way for long.
  next_checkpoint_frames_ = frames_ + checkpoint_frames_ / 2;
  // It is busy where another connection is at it already.
  if (sqlite3_wal_checkpoint_v2(file_.Private().db, "main", SQLITE_CHECKPOINT_PASSIVE, nullptr,
                                nullptr) != SQLITE_OK) {
    return;
  }
  file_.Checkpoint(os::DeadlineAfter(kCheckpointTimeoutNs));
}

}  // namespace lockgraph::rows
