#include "sqlite/queue/queued_file.h"

#include <algorithm>
#include <utility>

#include "deadlock/readers.h"
#include "lock/acquire.h"
#include "lock/own_abort.h"
#include "lock/reaper.h"
#include "lock/sql_transaction.h"
#include "lock/turns.h"
#include "os/failure_point.h"
#include "os/futex.h"
#include "sqlite/queue/write_queue.h"
#include "sqlite/transaction/transaction.h"
#include "table/queues.h"

namespace lockgraph::sqlite {
namespace {

// A writer that stays away longer than this gains nothing from keeping its turn.
constexpr std::int64_t kShortGapNs = 100 * os::kMicrosecondNs;
// One long gap may be the scheduler's doing.
constexpr int kLongGapsOfIdler = 2;

// How long the turn is kept for a write that should follow a read, or a checkpoint a commit.
constexpr std::int64_t kExpectationNs = 10 * os::kMillisecondNs;
// A read may turn out to be only that, so it waits for the turn no longer than this, nor for more
// than this part of the timeout.
constexpr std::int64_t kLongestWaitToReadNs = 50 * os::kMillisecondNs;
constexpr int kTimeoutsPerWaitToRead = 8;
constexpr int kPragmaReadsInTurn = 2;
// A wrong guess delays a transaction that only reads, but not one that writes at once.
constexpr int kFullCredit = 32;
constexpr int kCostOfRead = 16;
constexpr int kCostOfWrite = 1;

constexpr std::uint32_t kRestartsTriedPerThreshold = 4;
constexpr std::int64_t kLongestCheckpointerWaitNs = 10 * os::kMillisecondNs;

constexpr std::int64_t kPollNs = 200 * os::kMicrosecondNs;

}  // namespace

QueuedFile::QueuedFile(WriteQueue& queue, sqlite3_file& file, const char* schema)
    : FileWatch(file, sqlite3_txn_state(queue.connection().db(), schema) == SQLITE_TXN_WRITE),
      queue_(queue),
      connection_(queue.connection()),
      schema_(schema),
      turn_(connection_, WriteLockName(connection_.db(), schema)),
      read_name_(Concat(lock::kReadLockPrefix, DatabasePath(connection_.db(), schema))),
      bits_(deadlock::FileBits(read_name_)),
      long_gaps_(kLongGapsOfIdler) {}

void QueuedFile::CatchUp() {
  is_reading_ = TransactionState() != SQLITE_TXN_NONE;
  queue_.NoteFilesRead();
  if (TransactionState() == SQLITE_TXN_WRITE && !TakeTurn(0)) turn_.Seize();
}

int QueuedFile::TransactionState() const {
  return sqlite3_txn_state(connection_.db(), schema_.c_str());
}

bool QueuedFile::InExplicitTransaction() const {
  return sqlite3_get_autocommit(connection_.db()) == 0;
}

Token QueuedFile::Take(const LockSpec& lock, std::int64_t timeout_ns) {
  Session& session = connection_.session();
  session.own().rank.rows = sqlite3_total_changes64(connection_.db());
  const Token token = lock::AcquireOrAbort(session, lock, timeout_ns, lock::OnTimeout::kReturnZero);
  if (token != lock::kAbortedToken) return token;
  connection_.transaction().AfterUnsaidAbort(session);
  RaiseReportedAbort(session);
}

bool QueuedFile::TakeTurn(std::int64_t timeout_ns, bool goes_first) {
  turn_.Begin(Take({turn_.name(), {}, Mode::kX, Scope::kFileLock, goes_first}, timeout_ns) != 0);
  return turn_.held();
}

bool QueuedFile::GiveBackReadName(Mode mode) noexcept {
  return connection_.IfJoined([&](Session& session) {
    lock::GiveBack(session, {read_name_, {}, mode, Scope::kFileLock});
  });
}

void QueuedFile::AwaitTurn(std::int64_t timeout_ns) {
  // A checkpoint keeps all others out as it waits, and the turn's holder may want to run one. So it
  // goes first, and keeps trying out of turn.
  const bool checkpoints = IsCheckpointing();
  if (checkpoints) timeout_ns = std::min(timeout_ns, kLongestCheckpointerWaitNs);
  is_retry_ = checkpoints;
  if (!TakeTurn(timeout_ns, std::exchange(lost_turn_, false) || checkpoints)) return;
  ExpectRetry();
  os::FailurePoint("turn.granted");
}

bool QueuedFile::AwaitCommit(std::int64_t timeout_ns) {
  if (Take({read_name_, {}, Mode::kS, Scope::kFileLock}, timeout_ns) == 0) return false;
  GiveBackReadName(Mode::kS);
  return true;
}

void QueuedFile::ExpectRetry() {
  is_retry_ = true;
  turn_.ParkFor(table::kTakeUpNs);
}

bool QueuedFile::MayWrite() {
  is_upgrade_ = TransactionState() != SQLITE_TXN_NONE;
  queue_.BeforeWrite(!is_upgrade_);
  checkpoint_ends_ns_ = 0;
  pragma_reads_in_turn_ = 0;
  if (std::exchange(read_in_turn_, false) && upgrade_credit_ > 0) {
    upgrade_credit_ = is_upgrade_ ? kFullCredit : upgrade_credit_ - kCostOfWrite;
  }
  if (!is_retry_) {
    const bool is_short = os::MonotonicNs() - write_ended_ns_ < kShortGapNs;
    long_gaps_ = is_short ? 0 : std::min(long_gaps_ + 1, kLongGapsOfIdler);
  }
  if (turn_.Resume()) return true;
  // A wound takes nothing away, so it stops only a write that would have to wait.
  if (lock::PendingAbort(connection_.session()) == Cause::kWounded || TakeTurn(0)) return true;
  lost_turn_ = is_retry_;
  if (is_upgrade_) upgrade_credit_ = kFullCredit;
  if (queue_.IsLastTry()) return true;
  if (!is_upgrade_ && !(IsCheckpointing() && is_retry_)) return false;
  // A holder that has not parked its turn is writing, so SQLite would say no as well.
  turn_.Begin(lock::SeizeTurn(connection_.session(), turn_.name()));
  return turn_.held();
}

bool QueuedFile::MayShutOutReaders() {
  // The commit has begun, so an abort comes too late for it.
  if (shuts_out_readers_ || lock::PendingAbort(connection_.session()) != Cause::kNone) return true;
  shuts_out_readers_ = Take({read_name_, {}, Mode::kX, Scope::kFileLock}, 0) != 0;
  return shuts_out_readers_ || queue_.IsLastTry();
}

bool QueuedFile::MayTry(FileLock lock) noexcept {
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
  if (lock != FileLock::kWrite || !is_upgrade_) queue_.NoteObstacle({this, lock, true, aborted});
  return false;
}

void QueuedFile::OnTried(FileLock lock, int status) noexcept {
  const bool may_wait = status == SQLITE_BUSY && (lock != FileLock::kWrite || !is_upgrade_);
  may_wait ? queue_.NoteObstacle({this, lock}) : queue_.NoteLocked(lock);
  if (lock != FileLock::kWrite) return;
  is_retry_ = false;
  if (status == SQLITE_OK) {
    lost_turn_ = false;
    if (!turn_.held()) turn_.Seize();
  } else if (may_wait && turn_.held()) {
    ExpectRetry();
  } else {
    turn_.End();
  }
}

// SQLite fails a write that follows a read unless the lock is free, and the queue leaves it free
// less often than polling does. So a connection that has met another writer there waits for its
// turn before it next reads, for as long as its transactions go on to write.
void QueuedFile::OnReadBeginning() noexcept {
  const bool expects_write =
      pragma_reads_in_turn_ > 0 || (upgrade_credit_ > 0 && InExplicitTransaction());
  if (expects_write && !is_retry_ && !std::exchange(read_in_turn_, true)) {
    connection_.IfJoined([&](Session&) { TakeTurnBeforeReading(); });
  }
  is_reading_ = true;
  queue_.NoteFilesRead();
}

void QueuedFile::TakeTurnBeforeReading() {
  Session& session = connection_.session();
  const std::int64_t timeout_ns =
      std::min(kLongestWaitToReadNs, queue_.timeout_ns() / kTimeoutsPerWaitToRead);
  const std::int64_t deadline_ns = os::DeadlineAfter(timeout_ns);
  if (!turn_.Resume()) {
    // A wait could make a victim of one that holds anything, and no read may fail for a guess.
    const bool may_wait = lock::CannotBeAwaited(session) &&
                          sqlite3_txn_state(connection_.db(), nullptr) == SQLITE_TXN_NONE;
    if (lock::PendingAbort(session) != Cause::kNone || !TakeTurn(may_wait ? timeout_ns : 0)) return;
  }
  turn_.ParkFor(kExpectationNs);
  // That writer is outside the queue.
  while (turn_.parked() && HasOtherWriter() && os::MonotonicNs() < deadline_ns) {
    os::Sleep(kPollNs);
    turn_.ParkFor(kExpectationNs);
  }
}

void QueuedFile::OnReadEnded() noexcept {
  is_reading_ = false;
  queue_.NoteFilesRead();
  // Within a transaction, SQLite is only starting its read again.
  if (!read_in_turn_ || InExplicitTransaction()) return;
  read_in_turn_ = false;
  if (pragma_reads_in_turn_ > 0) {
    --pragma_reads_in_turn_;
  } else {
    upgrade_credit_ = std::max(upgrade_credit_ - kCostOfRead, 0);
  }
  turn_.End();
}

// SQLite restarts the WAL only where a write finds it checkpointed to its end, which never happens
// if the next writer starts during each checkpoint. Readers can foil a restart too, so the writers
// are held back only now and then.
bool QueuedFile::IsCheckpointDue(WalGrowth growth) const {
  const std::uint32_t threshold = queue_.checkpoint_frames();
  if (threshold == 0 || growth.after < threshold || IsCheckpointing()) return false;
  const std::uint32_t step = std::max(threshold / kRestartsTriedPerThreshold, 1U);
  return growth.before < threshold || growth.before / step != growth.after / step;
}

void QueuedFile::OnWriteEnded(WalGrowth growth) noexcept {
  if (shuts_out_readers_) shuts_out_readers_ = !GiveBackReadName(Mode::kX);
  write_ended_ns_ = os::MonotonicNs();
  // It got the lock, but its snapshot was stale.
  if (is_upgrade_ && TransactionState() == SQLITE_TXN_READ) upgrade_credit_ = kFullCredit;
  if (turn_.held() && IsCheckpointDue(growth)) {
    checkpoint_ends_ns_ = write_ended_ns_ + lock::kLongestParkingNs;
    return turn_.ParkFor(kExpectationNs);
  }
  if (!turn_.held() || long_gaps_ == kLongGapsOfIdler) return turn_.End();
  turn_.ParkForNextWrite();
  if (turn_.parked()) os::FailurePoint("turn.parked");
}

void QueuedFile::OnCheckpointBeginning() noexcept {
  const std::int64_t left_ns = checkpoint_ends_ns_ - os::MonotonicNs();
  if (left_ns > 0) turn_.ParkFor(left_ns);
}

bool QueuedFile::AwaitOtherCheckpoint() noexcept {
  // The other began before this commit, so it will stop short of the end.
  OnCheckpointBeginning();
  if (!turn_.parked() || os::MonotonicNs() >= checkpoint_ends_ns_) return false;
  os::Sleep(kPollNs);
  return true;
}

void QueuedFile::OnCheckpointEnded() noexcept {
  if (std::exchange(checkpoint_ends_ns_, 0) != 0) turn_.End();
}

void QueuedFile::OnPragma(std::string_view name, const char* value) noexcept {
  // Entering WAL mode reads the schema, reads the header, and then writes that with no wait.
  if (SameWord(name, "journal_mode") && value != nullptr && SameWord(value, "wal") &&
      !LooksLikeWal()) {
    pragma_reads_in_turn_ = kPragmaReadsInTurn;
  }
  queue_.OnPragma(name, value);
}

void QueuedFile::OnClosed() noexcept {
  turn_.End();
  queue_.Forget(*this);
}

}  // namespace lockgraph::sqlite
