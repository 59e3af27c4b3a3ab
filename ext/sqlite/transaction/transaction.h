#pragma once

// Binds a connection's locks to its SQL transaction: it frees the transaction-scoped ones, and
// keeps an aborted connection from committing.

#include <exception>
#include <memory>
#include <string>
#include <vector>

#include "lock/acquire.h"
#include "lock/own_abort.h"
#include "lock/session.h"
#include "sqlite/connection/connection.h"
#include "sqlite/transaction/enlistment.h"
#include "sqlite/transaction/read_committed.h"

namespace lockgraph::sqlite {

enum class RefusedCommit : std::uint8_t { kRollback, kStayOpen };
constexpr auto kRefusedCommitWords = std::to_array<std::string_view>({"rollback", "stay-open"});

class Transaction final : Enlistment::Listener {
 public:
  explicit Transaction(Connection& connection)
      : connection_(connection),
        enlistment_(connection.db(), *this),
        read_committed_(connection.db(), enlistment_) {}

  Enlistment& enlistment() { return enlistment_; }
  ReadCommitted& read_committed() { return read_committed_; }

  // Null where a stopped process keeps it out of reach, and the caller asked for no error.
  Session* SessionWithin(std::int64_t timeout_ns, lock::OnTimeout on_timeout) {
    try {
      return &connection_.session(timeout_ns);
    } catch (const Error& error) {
      if (error.cause() != Cause::kTimeout || on_timeout == lock::OnTimeout::kRaise) throw;
      return nullptr;
    }
  }

  // These two are their namesakes in space/, for an SQL function, in either scope.
  Token Acquire(const LockSpec& lock, std::int64_t timeout_ns, lock::OnTimeout on_timeout) {
    Session* session = SessionWithin(timeout_ns, on_timeout);
    if (session == nullptr) return 0;
    const Token token = AcquireOrAbort(*session, lock, timeout_ns, on_timeout);
    if (token == lock::kAbortedToken) RaiseReportedAbort(*session);
    return token;
  }
  Token AcquireOrAbort(Session& session, const LockSpec& lock, std::int64_t timeout_ns,
                       lock::OnTimeout on_timeout) {
    session.own().rank.rows = sqlite3_total_changes64(connection_.db());
    asked_for_lasting_holds_ |= lock.scope == Scope::kConnection;
    if (lock.scope == Scope::kConnection && !unfinished_ && !session.reported_abort && !IsOpen()) {
      return lock::AcquireOrAbort(session, lock, timeout_ns, on_timeout);
    }
    return AcquireWithin(session, lock, timeout_ns, on_timeout);
  }

  // Row-locked tables hear of each event too: of a commit once it is allowed, and of the end before
  // the locks go.
  [[nodiscard]] Enlistment::Listener* participant() const { return participant_.get(); }
  void set_participant(std::unique_ptr<Enlistment::Listener> participant) {
    participant_ = std::move(participant);
  }
  // Enlists, also under a statement that writes in autocommit, and raises any abort. From here on,
  // ROLLBACK TO gives back only the holds that Acquire() took since a savepoint that it knows.
  Session& EnlistForTwoPhaseLocking(std::int64_t timeout_ns);

  // Call once an abort has been raised.
  void AfterAbort() noexcept {
    owes_abort_ = false;
    BindToAbort();
  }
  // Call where SQLite will show the abort only as "database is locked", which applications retry.
  // One that may have taken lasting holds is then kept until it has been raised.
  void AfterUnsaidAbort(const Session& session);
  // An open transaction can no longer commit after this.
  void BindToAbort() noexcept;

  // The `refused_commit` setting.
  RefusedCommit refused_commit = RefusedCommit::kRollback;

 private:
  struct Taken {
    std::string name;
    SiteId site;
    std::string site_name;
    Mode mode;
  };
  struct Savepoint {
    int level;
    std::size_t taken;
  };

  [[nodiscard]] bool IsOpen() const { return sqlite3_get_autocommit(connection_.db()) == 0; }
  Token AcquireWithin(Session& session, const LockSpec& lock, std::int64_t timeout_ns,
                      lock::OnTimeout on_timeout);
  void Enlist(Session& session);
  bool TryEnlist(Session& session);
  void ForgetSaidAbort(Session& session) const;
  void ForgetFrom(int level) noexcept;
  void CatchUp(Session& session);
  void DecideCommit();

  void OnSavepoint(int level) override;
  void OnRelease(int level) noexcept override;
  void OnRollbackTo(int level) noexcept override;
  void OnCommitting() override;
  void OnEnd(bool committed) noexcept override;
  void OnLostTouch() noexcept override;

  Connection& connection_;
  Enlistment enlistment_;
  ReadCommitted read_committed_;
  // Why COMMIT failed, where the transaction has stayed open.
  std::exception_ptr refusal_;
  // Those that the enlistment has heard of. Any other is older than every hold.
  std::vector<Savepoint> savepoints_;
  // Memory ran out as it heard of one, which may so be younger than a hold.
  bool missed_savepoint_ = false;
  // The holds taken since the first of them.
  std::vector<Taken> taken_;
  std::unique_ptr<Enlistment::Listener> participant_;
  bool is_two_phase_ = false;
  bool had_lasting_holds_ = false;
  bool asked_for_lasting_holds_ = false;
  bool owes_abort_ = false;
  // Holds may be left from a transaction whose end was missed, or could not reach the table.
  bool unfinished_ = false;
};

}  // namespace lockgraph::sqlite
