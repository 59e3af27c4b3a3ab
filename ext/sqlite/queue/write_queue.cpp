#include "sqlite/queue/write_queue.h"

#include <algorithm>
#include <climits>
#include <cstdlib>
#include <utility>

#include "deadlock/readers.h"
#include "lock/reaper.h"
#include "lock/session.h"
#include "os/futex.h"
#include "space/lasting_history.h"
#include "sqlite/queue/queued_file.h"
#include "sqlite/transaction/transaction.h"
#include "store/database.h"
#include "table/events.h"

namespace lockgraph::sqlite {
namespace {

constexpr std::int64_t kFirstNapNs = 25 * os::kMicrosecondNs;
constexpr std::int64_t kLongestNapNs = 2 * os::kMillisecondNs;
// How often one that waits for readers looks for a deadlock.
constexpr std::int64_t kSearchTickNs = 10 * os::kMillisecondNs;
constexpr std::int64_t kDefaultCheckpointFrames = 1000;

bool UsesSharedCache(sqlite3* db, const char* schema) {
  const char* cache = sqlite3_uri_parameter(sqlite3_db_filename(db, schema), "cache");
  return cache != nullptr && std::string_view(cache) == "shared";
}

// As SQLite reads these two pragmas: anything but a positive 32-bit number turns them off.
std::int64_t PragmaNumber(const char* value) {
  const std::string_view text = value;
  const bool is_hex = text.starts_with("0x") || text.starts_with("0X");
  const std::int64_t number = std::strtoll(value, nullptr, is_hex ? 16 : 10);
  return number > 0 && number <= INT_MAX ? number : 0;
}

}  // namespace

WriteQueue::WriteQueue(Connection& connection) : connection_(connection) {}
WriteQueue::~WriteQueue() = default;

void WriteQueue::Start(std::int64_t timeout_ns) {
  if (UsesSharedCache(connection_.db(), "main")) {
    Fail(Cause::kInvalid, "connections in a shared cache share one write lock, so they cannot ",
         "queue for it; open the database without cache=shared");
  }
  // Both would be too late in the busy handler.
  connection_.session();
  // That reads the schema, and so may have to wait.
  if (files_.empty()) {
    sqlite3_busy_timeout(connection_.db(), static_cast<int>(std::min<std::int64_t>(
                                               timeout_ns / os::kMillisecondNs, INT_MAX)));
  }
  connection_.transaction().enlistment().Prepare();
  timeout_ns_ = timeout_ns;
  busy_timeout_off_ = false;
  checkpoint_frames_ = static_cast<std::uint32_t>(
      ReadPragma("PRAGMA wal_autocheckpoint").value_or(kDefaultCheckpointFrames));
  WatchNewFiles();
  InstallHandler();
}

std::optional<std::int64_t> WriteQueue::ReadPragma(const char* sql) {
  std::optional<std::int64_t> number;
  sqlite3_stmt* statement = nullptr;
  reads_pragma_ = true;
  if (sqlite3_prepare_v2(connection_.db(), sql, -1, &statement, nullptr) == SQLITE_OK &&
      sqlite3_step(statement) == SQLITE_ROW) {
    number = sqlite3_column_int64(statement, 0);
  }
  sqlite3_finalize(statement);
  reads_pragma_ = false;
  return number;
}

void WriteQueue::WatchNewFiles() {
  sqlite3* db = connection_.db();
  for (int index = 0; const char* schema = sqlite3_db_name(db, index); ++index) {
    // This runs before each write, and asking SQLite about a schema is slow.
    const std::string_view name = schema;
    const auto is_named = [&](const auto& each) { return each->schema() == name; };
    if (name == "temp" || name == kPrivateSchema || std::ranges::any_of(files_, is_named)) continue;
    sqlite3_file* file = nullptr;
    sqlite3_file_control(db, schema, SQLITE_FCNTL_FILE_POINTER, &file);
    if (file == nullptr || file->pMethods == nullptr || FileWatch::Of(*file) != nullptr ||
        DatabasePath(db, schema).empty() || UsesSharedCache(db, schema)) {
      continue;
    }
    files_.push_back(std::make_unique<QueuedFile>(*this, *file, schema));
    files_.back()->CatchUp();
  }
}

void WriteQueue::InstallHandler() {
  handler_replaced_ = false;
  handler_due_ = false;
  sqlite3_busy_handler(
      connection_.db(),
      [](void* queue, int tries) { return static_cast<WriteQueue*>(queue)->OnBusy(tries) ? 1 : 0; },
      this);
}

void WriteQueue::FollowBusyTimeout(std::int64_t timeout_ms) {
  busy_timeout_off_ = timeout_ms == 0;
  if (timeout_ms > 0) timeout_ns_ = timeout_ms * os::kMillisecondNs;
}

void WriteQueue::BeforeWrite(bool may_wait) {
  if (handler_due_ && !handler_replaced_ && may_wait) {
    // It was replaced through the C interface, which nothing reports.
    const std::int64_t timeout_ms = ReadPragma("PRAGMA busy_timeout").value_or(0);
    if (timeout_ms > 0) FollowBusyTimeout(timeout_ms);
    handler_replaced_ = true;
  }
  // Installing it restarts SQLite's count of tries, and so the timeout. It must not be done idly.
  if (handler_replaced_) InstallHandler();
  WatchNewFiles();
}

void WriteQueue::OnPragma(std::string_view name, const char* value) noexcept {
  if (reads_pragma_) return;
  if (SameWord(name, "wal_autocheckpoint") && value != nullptr) {
    checkpoint_frames_ = static_cast<std::uint32_t>(PragmaNumber(value));
  }
  if (!SameWord(name, "busy_timeout")) return;
  handler_replaced_ = true;
  if (value != nullptr) return FollowBusyTimeout(PragmaNumber(value));
  if (busy_timeout_off_) return;
  // SQLite would answer 0, and a program that saves and restores the timeout would then lose it.
  const std::int64_t timeout_ms = std::min<std::int64_t>(timeout_ns_ / os::kMillisecondNs, INT_MAX);
  sqlite3_busy_timeout(connection_.db(), static_cast<int>(timeout_ms));
}

void WriteQueue::NoteObstacle(Obstacle obstacle) {
  obstacle_ = obstacle;
  if (handler_replaced_) InstallHandler();
  handler_due_ = obstacle.lock == FileLock::kWrite && !obstacle.file->is_checkpointing();
}

void WriteQueue::NoteLocked(FileLock lock) {
  obstacle_ = {};
  // A writer begins each try as a reader.
  if (lock == FileLock::kShared) return;
  is_last_try_ = false;
  nap_ns_ = kFirstNapNs;
  NoteWaitEnded();
}

void WriteQueue::NoteWaitEnded() noexcept {
  NoteOutsider(false);
  if (!std::exchange(awaits_readers_, false)) return;
  connection_.IfJoined([](Session& session) { session.slot().awaits_readers = 0; });
}

void WriteQueue::NoteOutsider(bool awaited) noexcept {
  if (std::exchange(awaits_outsider_, awaited) == awaited) return;
  connection_.IfJoined([&](Session& session) { session.slot().awaits_outsider = awaited ? 1 : 0; });
}

void WriteQueue::NoteFilesRead() noexcept {
  std::uint64_t bits = 0;
  for (const auto& file : files_) bits |= file->bits_if_read();
  connection_.IfJoined([&](Session& session) { session.slot().files_read = bits; });
}

void WriteQueue::Forget(const QueuedFile& file) noexcept {
  if (obstacle_.file == &file) obstacle_ = {};
  std::erase_if(files_, [&](const auto& each) { return each.get() == &file; });
}

bool WriteQueue::OnBusy(int tries) noexcept {
  if (std::exchange(in_handler_, true)) return false;
  if (tries == 0) {
    waited_ns_ = 0;
    nap_ns_ = kFirstNapNs;
    next_search_ns_ = 0;
  }
  handler_due_ = false;
  const Obstacle obstacle = std::exchange(obstacle_, {});
  const std::int64_t began_ns = os::MonotonicNs();
  const bool checkpoints = obstacle.file != nullptr && obstacle.file->is_checkpointing();
  const std::int64_t timeout_ns = checkpoints && busy_timeout_off_ ? 0 : timeout_ns_;
  const std::int64_t left_ns = timeout_ns == os::kForeverNs ? timeout_ns : timeout_ns - waited_ns_;
  bool retries = false;
  try {
    // One more try, out of turn, where only the queue was in the way.
    retries = !obstacle.aborted && (left_ns > 0 ? Await(obstacle, left_ns) : obstacle.refused);
  } catch (...) {
    // SQLite can only say "database is locked".
  }
  const std::int64_t before_ns = waited_ns_;
  waited_ns_ += os::MonotonicNs() - began_ns;
  const bool timed_out = !retries && !obstacle.aborted && left_ns <= 0 && timeout_ns > 0;
  if (obstacle.file != nullptr) NoteForHistory(obstacle, before_ns, timed_out);
  is_last_try_ = retries && waited_ns_ >= timeout_ns;
  if (!retries) {
    NoteWaitEnded();
    connection_.IfJoined(lock::TakeBackGivenUp);
    if (obstacle.file != nullptr) obstacle.file->OnGaveUp();
    // In an open transaction this runs a statement, which a reader that is loading the schema
    // cannot. Its abort then stays for its next lock call.
    const bool may_settle = obstacle.lock == FileLock::kShared
                                ? sqlite3_get_autocommit(connection_.db()) != 0
                                : obstacle.lock == FileLock::kWrite;
    if (obstacle.file != nullptr && may_settle) connection_.transaction().BindToAbort();
  }
  in_handler_ = false;
  return retries;
}

// A long wait in the queue is noted there, but one for SQLite's own lock is seen only here.
void WriteQueue::NoteForHistory(const Obstacle& obstacle, std::int64_t before_ns,
                                bool timed_out) noexcept {
  const bool for_readers = obstacle.lock == FileLock::kExclusive;
  if (!timed_out && !for_readers && !awaits_outsider_) return;
  connection_.IfJoined([&](Session& session) {
    const bool became_long = IsLongWait(session.header(), waited_ns_) &&
                             (before_ns == 0 || !IsLongWait(session.header(), before_ns));
    if (!timed_out && !became_long) return;
    const QueuedFile& file = *obstacle.file;
    space::NoteFileLockWait(
        session, timed_out ? EventKind::kTimeout : EventKind::kLongWait,
        obstacle.lock == FileLock::kWrite ? file.write_name() : file.read_name(), waited_ns_,
        for_readers ? "readers had the database open"
                    : "a process outside the write queue had SQLite's lock");
  });
}

bool WriteQueue::Await(const Obstacle& obstacle, std::int64_t left_ns) {
  QueuedFile* file = obstacle.file;
  try {
    if (file == nullptr) {
      WatchNewFiles();
    } else if (obstacle.lock == FileLock::kExclusive) {
      return AwaitReaders(*file, left_ns);
    } else if (obstacle.lock == FileLock::kShared) {
      // SQLite's lock may be an outsider's, and then this returns at once.
      const bool is_first = waited_ns_ == 0;
      if (!file->AwaitCommit(left_ns) || is_first) return true;
    } else if (file->has_parked_turn()) {
      return AwaitOutsider(*file, left_ns);
    } else {
      NoteOutsider(false);
      file->AwaitTurn(left_ns);
      if (obstacle.refused) return true;
    }
  } catch (const Error& error) {
    // A table that is full or damaged must not stop the database.
    if (IsAbort(error.cause()) || error.cause() == Cause::kInterrupted) return false;
  }
  return Nap(left_ns);
}

bool WriteQueue::AwaitReaders(const QueuedFile& file, std::int64_t left_ns) {
  if (waited_ns_ >= next_search_ns_ + kSearchTickNs) {
    next_search_ns_ = waited_ns_;
    awaits_readers_ = true;
    if (deadlock::DeadlocksWithReader(connection_.session(), file.read_name())) return false;
  }
  return Nap(left_ns);
}

bool WriteQueue::AwaitOutsider(QueuedFile& file, std::int64_t left_ns) {
  NoteOutsider(true);
  file.ExpectRetry();
  return Nap(left_ns);
}

bool WriteQueue::Nap(std::int64_t left_ns) {
  if (store::IsInterrupted(connection_.db())) return false;
  os::Sleep(std::min(nap_ns_, left_ns));
  nap_ns_ = std::min(2 * nap_ns_, kLongestNapNs);
  return true;
}

}  // namespace lockgraph::sqlite
