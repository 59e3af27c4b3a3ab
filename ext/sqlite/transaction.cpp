#include "sqlite/transaction.h"

#include "os/failure_point.h"
#include "space/sql_transaction.h"

namespace lockgraph::sqlite {

Token Transaction::AcquireWithin(space::Session& session, const space::LockSpec& lock,
                                 std::int64_t timeout_ns, space::OnTimeout on_timeout) {
  if (unfinished_ && !enlistment_.enlisted() && !enlistment_.MayBeOpen()) OnEnd(true);
  if (session.told_abort) space::CheckMayCommit(session);
  if (lock.scope == Scope::kConnection) {
    // The lock needs no enlistment; only the veto does.
    if (IsOpen()) TryEnlist(session);
    had_lasting_holds_ = true;
    return space::AcquireOrAbort(session, lock, timeout_ns, on_timeout);
  }
  if (!IsOpen()) {
    Fail(Cause::kInvalid, "no SQL transaction is open, so ", Quote(lock.name),
         " would be released at once; run BEGIN first, or use a lock that lasts until released");
  }
  Enlist(session);
  const Token token = space::AcquireOrAbort(session, lock, timeout_ns, on_timeout);
  if (token > 0 && !savepoints_.empty()) {
    taken_.push_back(
        {std::string(lock.name), lock.site.id, std::string(lock.site.name), lock.mode});
  }
  return token;
}

space::Session& Transaction::EnlistForTwoPhaseLocking(std::int64_t timeout_ns) {
  space::Session& session = connection_.session(timeout_ns);
  if (unfinished_ && !enlistment_.enlisted() && !enlistment_.MayBeOpen()) OnEnd(true);
  Enlist(session);
  is_two_phase_ = true;
  space::CheckMayCommit(session);
  return session;
}

void Transaction::Enlist(space::Session& session) {
  if (enlistment_.enlisted()) return;
  enlistment_.Enlist();
  had_lasting_holds_ = space::HasLastingHolds(session);
}

bool Transaction::TryEnlist(space::Session& session) {
  try {
    Enlist(session);
    return true;
  } catch (const Error& error) {
    if (error.cause() == Cause::kInterrupted) throw;
    return false;
  }
}

void Transaction::AfterUnsaidAbort(const space::Session& session) {
  owes_abort_ |= asked_for_lasting_holds_ && space::TakesHolds(session.own().told_cause);
}

void Transaction::ForgetSaidAbort(space::Session& session) const {
  if (!owes_abort_) session.ForgetToldAbort();
}

void Transaction::BindToAbort() noexcept {
  connection_.IfJoined([&](space::Session& session) {
    if (!session.told_abort || enlistment_.enlisted()) return;
    if (!IsOpen() || !TryEnlist(session)) ForgetSaidAbort(session);
  });
}

void Transaction::ForgetFrom(int level) noexcept {
  while (!savepoints_.empty() && savepoints_.back().level >= level) savepoints_.pop_back();
  if (savepoints_.empty()) taken_.clear();
}

void Transaction::OnSavepoint(int level) {
  ForgetFrom(level);
  savepoints_.push_back({level, taken_.size()});
  if (participant_) participant_->OnSavepoint(level);
}

void Transaction::OnRelease(int level) noexcept {
  ForgetFrom(level);
  if (participant_) participant_->OnRelease(level);
}

void Transaction::OnRollbackTo(int level) noexcept {
  if (participant_) participant_->OnRollbackTo(level);
  ForgetFrom(level + 1);
  // A hold that cannot be given back now goes when the transaction ends.
  connection_.IfJoined([&](space::Session& session) {
    if (savepoints_.empty() || savepoints_.back().level != level) {
      ForgetFrom(0);
      if (!unfinished_ && !is_two_phase_) space::GiveBackAll(session);
      return;
    }
    while (taken_.size() > savepoints_.back().taken) {
      const Taken last = std::move(taken_.back());
      taken_.pop_back();
      space::GiveBack(session,
                      {last.name, {last.site, last.site_name}, last.mode, Scope::kTransaction});
    }
  });
}

void Transaction::OnCommitting() {
  owes_abort_ = false;
  if (connection_.HasJoined()) space::CheckMayCommit(connection_.session());
  os::FailurePoint("commit.allowed");
  if (participant_) participant_->OnCommitting();
}

void Transaction::OnEnd(bool committed) noexcept {
  os::FailurePoint("transaction.ended");
  if (participant_) participant_->OnEnd(committed);
  is_two_phase_ = false;
  ForgetFrom(0);
  unfinished_ = !connection_.IfJoined([&](space::Session& session) {
    ForgetSaidAbort(session);
    space::GiveBackAll(session);
    if (!committed) space::ClearAbortAtRollback(session, had_lasting_holds_);
  });
  connection_.AwaitHosts();
}

void Transaction::OnLostTouch() noexcept {
  if (participant_) participant_->OnLostTouch();
  ForgetFrom(0);
  unfinished_ = true;
}

}  // namespace lockgraph::sqlite
