#include "sqlite/transaction/transaction.h"

#include "lock/sql_transaction.h"
#include "os/failure_point.h"
#include "sqlite/connection/values.h"
#include "store/database.h"

namespace lockgraph::sqlite {
namespace {

// With a rollback journal, a commit must shut out readers. This does so where there are none.
bool IsHeldUpByReaders(sqlite3* db) {
  for (int index = 0; const char* schema = sqlite3_db_name(db, index); ++index) {
    int level = SQLITE_LOCK_NONE;
    sqlite3_file_control(db, schema, SQLITE_FCNTL_LOCKSTATE, &level);
    if (level != SQLITE_LOCK_RESERVED && level != SQLITE_LOCK_PENDING) continue;
    sqlite3_file* file = nullptr;
    sqlite3_file_control(db, schema, SQLITE_FCNTL_FILE_POINTER, &file);
    if (file->pMethods->xLock(file, SQLITE_LOCK_EXCLUSIVE) != SQLITE_OK) return true;
  }
  return false;
}

// Writing the cache out waits for them in the application's busy handler, as COMMIT would.
void AwaitReaders(sqlite3* db) {
  const int status = sqlite3_db_cacheflush(db);
  if (status != SQLITE_OK) throw store::SqlError(status, sqlite3_errstr(status));
}

}  // namespace

Token Transaction::AcquireWithin(Session& session, const LockSpec& lock, std::int64_t timeout_ns,
                                 lock::OnTimeout on_timeout) {
  CatchUp(session);
  if (session.reported_abort) lock::CheckMayCommit(session);
  if (lock.scope == Scope::kConnection) {
    // The lock needs no enlistment; only the veto does.
    if (IsOpen()) TryEnlist(session);
    had_lasting_holds_ = true;
    return lock::AcquireOrAbort(session, lock, timeout_ns, on_timeout);
  }
  if (!IsOpen()) {
    Fail(Cause::kInvalid, "no SQL transaction is open, so ", Quote(lock.name),
         " would be released at once; run BEGIN first, or use a lock that lasts until released");
  }
  Enlist(session);
  const Token token = lock::AcquireOrAbort(session, lock, timeout_ns, on_timeout);
  if (token > 0 && !savepoints_.empty()) {
    taken_.push_back(
        {std::string(lock.name), lock.site.id, std::string(lock.site.name), lock.mode});
  }
  return token;
}

Session& Transaction::EnlistForTwoPhaseLocking(std::int64_t timeout_ns) {
  Session& session = connection_.session(timeout_ns);
  CatchUp(session);
  Enlist(session);
  is_two_phase_ = true;
  lock::CheckMayCommit(session);
  return session;
}

// SQLite tells nobody of a COMMIT that ends as busy, or of one after a close that failed.
void Transaction::CatchUp(Session& session) {
  if (unfinished_ && !enlistment_.enlisted() && !enlistment_.MayBeOpen()) OnEnd(true);
  if (IsOpen()) lock::EndCommit(session);
}

void Transaction::Enlist(Session& session) {
  if (enlistment_.enlisted()) return;
  enlistment_.Enlist();
  had_lasting_holds_ = lock::HasLastingHolds(session);
}

bool Transaction::TryEnlist(Session& session) {
  try {
    Enlist(session);
    return true;
  } catch (const Error& error) {
    // Only a connection that can never be followed goes without.
    if (error.cause() == Cause::kInterrupted || error.cause() == Cause::kTimeout) throw;
    return false;
  }
}

void Transaction::AfterUnsaidAbort(const Session& session) {
  owes_abort_ |= asked_for_lasting_holds_ && lock::TakesHolds(session.own().abort.reported_cause);
}

void Transaction::ForgetSaidAbort(Session& session) const {
  if (!owes_abort_) session.ForgetReportedAbort();
}

void Transaction::BindToAbort() noexcept {
  connection_.IfJoined([&](Session& session) {
    if (!session.reported_abort || enlistment_.enlisted()) return;
    if (!IsOpen() || !TryEnlist(session)) ForgetSaidAbort(session);
  });
}

void Transaction::ForgetFrom(int level) noexcept {
  while (!savepoints_.empty() && savepoints_.back().level >= level) savepoints_.pop_back();
  if (savepoints_.empty()) taken_.clear();
}

void Transaction::OnSavepoint(int level) {
  const bool missed_earlier = std::exchange(missed_savepoint_, true);
  if (participant_) participant_->OnSavepoint(level);
  ForgetFrom(level);
  savepoints_.push_back({level, taken_.size()});
  missed_savepoint_ = missed_earlier;
}

void Transaction::OnRelease(int level) noexcept {
  ForgetFrom(level);
  if (participant_) participant_->OnRelease(level);
}

void Transaction::OnRollbackTo(int level) noexcept {
  if (participant_) participant_->OnRollbackTo(level);
  ForgetFrom(level + 1);
  // A hold that cannot be given back now goes when the transaction ends.
  connection_.IfJoined([&](Session& session) {
    if (savepoints_.empty() || savepoints_.back().level != level) {
      ForgetFrom(0);
      if (!unfinished_ && !is_two_phase_ && !missed_savepoint_) lock::GiveBackAll(session);
      return;
    }
    while (taken_.size() > savepoints_.back().taken) {
      const Taken last = std::move(taken_.back());
      taken_.pop_back();
      lock::GiveBack(session,
                     {last.name, {last.site, last.site_name}, last.mode, Scope::kTransaction});
    }
  });
}

void Transaction::DecideCommit() {
  if (refusal_) std::rethrow_exception(refusal_);
  owes_abort_ = false;
  if (connection_.HasJoined()) {
    // This wait can be long, so it comes while an abort can still refuse the commit.
    if (IsHeldUpByReaders(connection_.db())) {
      lock::EndCommit(connection_.session());
      lock::CheckMayCommit(connection_.session());
      AwaitReaders(connection_.db());
    }
    lock::BeginCommit(connection_.session());
  }
  os::FailurePoint("commit.allowed");
  if (participant_) participant_->OnCommitting();
}

void Transaction::OnCommitting() {
  try {
    DecideCommit();
  } catch (...) {
    const Failure failure = CurrentFailure();
    const bool is_busy = (failure.code & 0xff) == SQLITE_BUSY;
    if (is_busy || refused_commit == RefusedCommit::kStayOpen) {
      connection_.IfJoined(lock::EndCommit);
    }
    if (is_busy || refused_commit == RefusedCommit::kRollback) throw;
    refusal_ = std::current_exception();
    // After any other code SQLite rolls back.
    throw store::SqlError(SQLITE_BUSY, failure.message);
  }
}

void Transaction::OnEnd(bool committed) noexcept {
  os::FailurePoint("transaction.ended");
  if (participant_) participant_->OnEnd(committed);
  is_two_phase_ = false;
  missed_savepoint_ = false;
  refusal_ = nullptr;
  ForgetFrom(0);
  unfinished_ = !connection_.IfJoined([&](Session& session) {
    ForgetSaidAbort(session);
    lock::EndCommit(session);
    lock::GiveBackAll(session);
    if (!committed) lock::ClearAbortAtRollback(session, had_lasting_holds_);
  });
  connection_.AwaitHosts();
}

void Transaction::OnLostTouch() noexcept {
  if (participant_) participant_->OnLostTouch();
  ForgetFrom(0);
  unfinished_ = true;
}

}  // namespace lockgraph::sqlite
