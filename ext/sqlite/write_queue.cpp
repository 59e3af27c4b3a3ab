#include "sqlite/write_queue.h"

#include <algorithm>

#include "os/failure_point.h"
#include "os/futex.h"
#include "space/sql_transaction.h"
#include "sqlite/transaction.h"
#include "sqlite/write_lock.h"
#include "store/database.h"

namespace lockgraph::sqlite {
namespace {

// A writer that stays away longer than this gains nothing from keeping its turn.
constexpr std::int64_t kShortGapNs = 100 * os::kMicrosecondNs;
// One long gap may be the scheduler's doing.
constexpr int kLongGapsOfIdler = 2;
constexpr std::int64_t kFirstBusyNapNs = 25 * os::kMicrosecondNs;
constexpr std::int64_t kLongestBusyNapNs = 2 * os::kMillisecondNs;

bool UsesSharedCache(sqlite3* db, const char* schema) {
  const char* cache = sqlite3_uri_parameter(sqlite3_db_filename(db, schema), "cache");
  return cache != nullptr && std::string_view(cache) == "shared";
}

}  // namespace

class WriteQueue::File final : public FileWatch {
 public:
  File(WriteQueue& queue, sqlite3_file& file, const char* schema, bool is_writing)
      : FileWatch(file, is_writing),
        queue_(queue),
        connection_(queue.connection_),
        turn_(connection_, WriteLockName(connection_.db(), schema)),
        read_name_("sqlite:read:" + DatabasePath(connection_.db(), schema)) {}

  // A timeout of 0 only tries.
  bool TakeTurn(std::int64_t timeout_ns) {
    turn_.Begin(Take(turn_.name(), Mode::kX, timeout_ns) != 0);
    return turn_.held();
  }

  // The busy handler is about to send SQLite round again. Should that fail on the way, nothing
  // would tell us, so the turn waits parked.
  void ExpectRetry() {
    is_retry_ = true;
    turn_.ParkForRetry();
  }

  [[nodiscard]] bool is_parked() const { return turn_.parked(); }

  bool AwaitCommit(std::int64_t timeout_ns) {
    if (Take(read_name_, Mode::kS, timeout_ns) == 0) return false;
    GiveBack(read_name_, Mode::kS);
    return true;
  }

 private:
  Token Take(std::string_view name, Mode mode, std::int64_t timeout_ns) {
    space::Session& session = connection_.session();
    session.own().rows = sqlite3_total_changes64(connection_.db());
    const Token token = space::AcquireOrAbort(session, {name, {}, mode, Scope::kFileLock},
                                              timeout_ns, space::OnTimeout::kReturnZero);
    if (token != space::kAbortedToken) return token;
    connection_.transaction().AfterUnsaidAbort(session);
    RaiseToldAbort(session);
  }

  // Returns false where the table is out of reach. The next write then tries again.
  bool GiveBack(std::string_view name, Mode mode) noexcept {
    return connection_.IfJoined([&](space::Session& session) {
      space::GiveBack(session, {name, {}, mode, Scope::kFileLock});
    });
  }

  bool MayWrite() {
    queue_.WatchNewFiles();
    if (!is_retry_) {
      const bool is_short = os::MonotonicNs() - write_ended_ns_ < kShortGapNs;
      long_gaps_ = is_short ? 0 : std::min(long_gaps_ + 1, kLongGapsOfIdler);
    }
    return turn_.Resume() || TakeTurn(0);
  }

  bool MayShutOutReaders() {
    // The commit has begun, so an abort comes too late for it.
    if (shuts_out_readers_ || space::UntoldAbort(connection_.session()) != Cause::kNone)
      return true;
    shuts_out_readers_ = Take(read_name_, Mode::kX, 0) != 0;
    return shuts_out_readers_;
  }

  bool MayTry(FileLock lock) noexcept override {
    bool aborted = false;
    try {
      if (lock == FileLock::kWrite ? MayWrite() : MayShutOutReaders()) return true;
    } catch (const Error& error) {
      // A table that is full or damaged must not stop the database.
      aborted = IsAbort(error.cause());
      if (!aborted) return true;
    } catch (...) {
      return true;
    }
    is_retry_ = false;
    queue_.NoteObstacle({this, lock, aborted});
    return false;
  }

  void OnTried(FileLock lock, int status) noexcept override {
    queue_.obstacle_ = {};
    if (status == SQLITE_BUSY) queue_.NoteObstacle({this, lock});
    if (lock != FileLock::kWrite) return;
    // Someone outside the queue has the lock. Only on a retry is the handler sure to be called.
    if (status == SQLITE_BUSY && is_retry_) {
      ExpectRetry();
    } else if (status != SQLITE_OK) {
      turn_.End();
    }
    is_retry_ = false;
  }

  void OnWriteEnded() noexcept override {
    if (shuts_out_readers_) shuts_out_readers_ = !GiveBack(read_name_, Mode::kX);
    write_ended_ns_ = os::MonotonicNs();
    if (!turn_.held() || long_gaps_ == kLongGapsOfIdler) return turn_.End();
    turn_.ParkForNextWrite();
    if (turn_.parked()) os::FailurePoint("turn.parked");
  }

  void OnBusyTimeoutPragma() noexcept override { queue_.handler_in_doubt_ = true; }

  void OnClosed() noexcept override {
    if (queue_.obstacle_.file == this) queue_.obstacle_ = {};
    std::erase_if(queue_.files_, [this](const auto& file) { return file.get() == this; });
  }

  WriteQueue& queue_;
  Connection& connection_;
  Turn turn_;
  const std::string read_name_;
  std::int64_t write_ended_ns_ = 0;
  int long_gaps_ = kLongGapsOfIdler;
  bool is_retry_ = false;
  bool shuts_out_readers_ = false;
};

WriteQueue::WriteQueue(Connection& connection) : connection_(connection) {}
WriteQueue::~WriteQueue() = default;

void WriteQueue::Start(std::int64_t timeout_ns) {
  if (UsesSharedCache(connection_.db(), "main")) {
    Fail(Cause::kInvalid, "connections in a shared cache share one write lock, so they cannot ",
         "queue for it; open the database without cache=shared");
  }
  // Both would be too late in the busy handler.
  connection_.session();
  connection_.transaction().enlistment().Prepare();
  timeout_ns_ = timeout_ns;
  passed_over_.clear();
  WatchNewFiles();
  InstallHandler();
}

void WriteQueue::WatchNewFiles() {
  sqlite3* db = connection_.db();
  for (int index = 0; const char* schema = sqlite3_db_name(db, index); ++index) {
    sqlite3_file* file = nullptr;
    sqlite3_file_control(db, schema, SQLITE_FCNTL_FILE_POINTER, &file);
    if (file == nullptr || file->pMethods == nullptr || FileWatch::Of(*file) != nullptr ||
        std::ranges::count(passed_over_, file) != 0) {
      continue;
    }
    if (DatabasePath(db, schema).empty() || UsesSharedCache(db, schema)) {
      passed_over_.push_back(file);
      continue;
    }
    const bool is_writing = sqlite3_txn_state(db, schema) == SQLITE_TXN_WRITE;
    files_.push_back(std::make_unique<File>(*this, *file, schema, is_writing));
    if (is_writing) files_.back()->TakeTurn(0);
  }
}

void WriteQueue::InstallHandler() {
  sqlite3_busy_handler(
      connection_.db(),
      [](void* queue, int tries) { return static_cast<WriteQueue*>(queue)->OnBusy(tries) ? 1 : 0; },
      this);
}

void WriteQueue::NoteObstacle(Obstacle obstacle) {
  obstacle_ = obstacle;
  // Each call of the handler lifts the doubt. Installing it anew restarts SQLite's count of tries.
  if (std::exchange(handler_in_doubt_, true)) InstallHandler();
}

bool WriteQueue::OnBusy(int tries) noexcept {
  if (std::exchange(in_handler_, true)) return false;
  if (tries == 0) {
    deadline_ns_ = os::DeadlineAfter(timeout_ns_);
    nap_ns_ = kFirstBusyNapNs;
  }
  handler_in_doubt_ = false;
  const Obstacle obstacle = std::exchange(obstacle_, {});
  bool retries = false;
  try {
    retries = !obstacle.aborted && Await(obstacle, tries);
  } catch (...) {
    // SQLite can only say "database is locked".
  }
  if (!retries) {
    connection_.IfJoined(space::TakeBackGivenUp);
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

bool WriteQueue::Await(const Obstacle& obstacle, int tries) {
  const std::int64_t left_ns =
      deadline_ns_ == os::kForeverNs ? os::kForeverNs : deadline_ns_ - os::MonotonicNs();
  if (left_ns <= 0) return false;
  File* file = obstacle.file;
  if (file == nullptr) WatchNewFiles();
  if (file == nullptr || obstacle.lock == FileLock::kExclusive) return Nap();
  if (obstacle.lock == FileLock::kWrite && file->is_parked()) {
    file->ExpectRetry();
    return Nap();
  }

  space::Session& session = connection_.session();
  const bool has_nothing_to_lose = !space::HasRequests(session) && !session.told_abort;
  try {
    if (obstacle.lock == FileLock::kShared) {
      return file->AwaitCommit(left_ns) && (tries == 0 || Nap());
    }
    if (!file->TakeTurn(left_ns)) return false;
    file->ExpectRetry();
    os::FailurePoint("turn.granted");
    return true;
  } catch (const Error& error) {
    // Under wait-die, one that holds nothing can simply ask again.
    if (error.cause() == Cause::kDied && has_nothing_to_lose) {
      session.ForgetToldAbort();
    } else if (IsAbort(error.cause()) || error.cause() == Cause::kInterrupted) {
      return false;
    }
  }
  return Nap();
}

bool WriteQueue::Nap() {
  if (store::IsInterrupted(connection_.db())) return false;
  os::Sleep(nap_ns_);
  nap_ns_ = std::min(2 * nap_ns_, kLongestBusyNapNs);
  return true;
}

}  // namespace lockgraph::sqlite
