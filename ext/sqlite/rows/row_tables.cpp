#include "sqlite/rows/row_tables.h"

#include <cstring>

#include "durable/durable_file.h"
#include "hosts/txn_names.h"
#include "lock/acquire.h"
#include "lock/endings.h"
#include "lock/graph_latch.h"
#include "lock/session.h"
#include "lock/sites.h"
#include "lock/sql_transaction.h"
#include "rows/commit/commit.h"
#include "rows/commit/recovery.h"
#include "rows/module/module.h"
#include "space/row_commit.h"
#include "sqlite/connection/values.h"
#include "sqlite/queue/write_lock.h"
#include "sqlite/transaction/transaction.h"
#include "table/txns.h"
#include "twophase/prepared.h"
#include "twophase/prepared_store.h"
#include "twophase/prepared_writes.h"

namespace lockgraph::sqlite {
namespace {

// How often reads outside a transaction ask the durable file about the same transactions in doubt.
constexpr std::int64_t kDoubtRecheckNs = 100 * os::kMillisecondNs;

class DurableWrites final : public rows::PreparedWrites {
 public:
  explicit DurableWrites(Connection& connection) : connection_(connection) {}

  std::string Prepare(const std::optional<std::string>& txn, std::string_view note,
                      const WriteSet& writes) override {
    Session& session = connection_.session();
    const std::string name = txn.value_or(Concat("txn:", writes.mark));
    const bool is_new = UnderGraphLatch(session, [&](const GraphLatched& latched) {
      return hosts::FindLive(latched, name) == nullptr;
    });
    try {
      return space::PrepareWrites(session, name, note, writes);
    } catch (...) {
      if (is_new) Strand(name);
      throw;
    }
  }
  std::optional<WriteSet> Load(std::string_view txn) override {
    return twophase::LoadWrites(connection_.session(), txn);
  }
  std::vector<std::int64_t> Marks() override {
    return twophase::MarksOfWrites(connection_.session());
  }
  bool Decide(std::int64_t mark) override {
    return twophase::DecideWrites(connection_.session(), mark);
  }
  void Resolve(std::int64_t mark, bool committed) override {
    space::ResolveWrites(
        connection_.session(), mark,
        committed ? twophase::Resolution::kCommit : twophase::Resolution::kRollback);
  }
  void Abandon(std::string_view txn) noexcept override {
    if (!connection_.IfJoined([&](Session& session) { twophase::AbandonTxn(session, txn); })) {
      Strand(txn);
    }
  }

  // Does with it what this connection's end would.
  void LetGoOfStranded() noexcept {
    if (stranded_.view().empty()) return;
    connection_.IfJoined([&](Session& session) {
      UnderGraphLatch(session, [&](const GraphLatched& latched) {
        const Txn* txn = table::FindTxn(latched, stranded_.view());
        if (txn == nullptr || txn->owner != latched.RefOf(latched.slot())) return;
        if (!lock::hooks::OnOrphaned(latched, *txn)) {
          RunCleanup(latched, *txn, table::Cleanup::kEnd);
        }
      });
      stranded_ = {};
    });
  }

  std::vector<std::string> Unfinished(bool surely) override {
    std::vector<TxnId> in_doubt = twophase::FindInDoubt(connection_.session());
    if (in_doubt.empty()) return {};
    if (!surely && in_doubt == seen_in_doubt_ && os::MonotonicNs() < recheck_ns_) return {};
    seen_in_doubt_ = std::move(in_doubt);
    recheck_ns_ = os::DeadlineAfter(kDoubtRecheckNs);
    return twophase::FindDecided(connection_.session(), seen_in_doubt_);
  }

 private:
  void Strand(std::string_view txn) noexcept {
    stranded_ = table::Label::Of(txn);
    LetGoOfStranded();
  }

  Connection& connection_;
  // A commit that failed may have left its locks with this one, and whatever made it fail, such as
  // a want of memory, may keep it from being ended for a while.
  table::Label stranded_;
  std::vector<TxnId> seen_in_doubt_;
  std::int64_t recheck_ns_ = 0;
};

class RowTables final : public Enlistment::Listener, rows::Host {
 public:
  explicit RowTables(Connection& connection)
      : connection_(connection),
        prepared_(connection),
        workspace_(*this, rows::FinishAbandonedCommits) {
    enlistment().on_close.emplace_back([this] { workspace_.FinalizeStatements(); });
  }

  static rows::Workspace& Of(Connection& connection) {
    return static_cast<RowTables*>(connection.transaction().participant())->workspace_;
  }

 private:
  void OnSavepoint(int level) override { workspace_.OnSavepoint(level); }
  void OnRelease(int level) noexcept override { workspace_.OnRelease(level); }
  void OnRollbackTo(int level) noexcept override { workspace_.OnRollbackTo(level); }
  void OnCommitting() override { rows::Commit(workspace_); }
  void OnEnd(bool committed) noexcept override {
    if (!committed) workspace_.temp().Doubt();
    workspace_.OnEnd();
  }
  void OnLostTouch() noexcept override { workspace_.OnLostTouch(); }

  [[nodiscard]] Enlistment& enlistment() const { return connection_.transaction().enlistment(); }
  [[nodiscard]] sqlite3* db() const override { return connection_.db(); }
  [[nodiscard]] std::int64_t timeout_ns() const override { return connection_.timeout_ns; }
  std::string FilePath(const char* schema) override { return DatabasePath(db(), schema); }
  rows::PreparedWrites& prepared() override { return prepared_; }
  void HearOfClose() override { enlistment().HearOfClose(); }

  void Enlist() override {
    prepared_.LetGoOfStranded();
    connection_.transaction().EnlistForTwoPhaseLocking(timeout_ns());
  }

  std::string_view SpacePath() override {
    const durable::DatabaseFile& database = connection_.session().space->database();
    return database ? std::string_view(database->real_path) : "";
  }

  std::vector<std::string> WrittenFiles() override {
    std::vector<std::string> paths;
    for (int index = 0; const char* schema = sqlite3_db_name(db(), index); ++index) {
      if (std::strcmp(schema, "temp") == 0 || std::strcmp(schema, kPrivateSchema) == 0 ||
          sqlite3_txn_state(db(), schema) != SQLITE_TXN_WRITE) {
        continue;
      }
      if (std::string path = FilePath(schema); !path.empty()) paths.push_back(std::move(path));
    }
    return paths;
  }

  int Report(char*& message) noexcept override {
    const Failure failure = CurrentFailure();
    if (failure.code == SQLITE_ABORT) connection_.transaction().AfterAbort();
    return Guarded(message, [] { throw; });
  }

  void Prepare(std::string_view site) override {
    lock::FindSite(connection_.session(), site);
    enlistment().Prepare();
  }

  Token Take(const rows::LockRequest& lock, Scope scope, std::int64_t timeout_ns,
             lock::OnTimeout on_timeout) {
    Session& session = connection_.session();
    session.own().rank.rows = sqlite3_total_changes64(db());
    return lock::Acquire(session, {lock.name, SiteOf(session, lock), lock.mode, scope}, timeout_ns,
                         on_timeout);
  }

  void Give(const rows::LockRequest& lock, Scope scope) noexcept {
    connection_.IfJoined([&](Session& session) {
      lock::GiveBack(session, {lock.name, SiteOf(session, lock), lock.mode, scope});
    });
  }

  static SiteRef SiteOf(Session& session, const rows::LockRequest& lock) {
    return lock.site == rows::kDefaultSite ? SiteRef() : FindSite(session, lock.site);
  }

  void Acquire(const rows::LockRequest& lock) override {
    Take(lock, Scope::kTransaction, timeout_ns(), lock::OnTimeout::kRaise);
  }

  bool TryAcquire(const rows::LockRequest& lock, std::int64_t timeout_ns) override {
    try {
      return enlistment().enlisted() &&
             Take(lock, Scope::kTransaction, timeout_ns, lock::OnTimeout::kReturnZero) != 0;
    } catch (const Error& error) {
      if (error.cause() != Cause::kInDoubt) throw;
      return false;
    }
  }

  void GiveBack(const rows::LockRequest& lock) noexcept override {
    Give(lock, Scope::kTransaction);
  }

  bool TakeTurn(const std::string& schema, std::int64_t timeout_ns) override {
    std::string name = WriteLockName(db(), schema.c_str());
    const auto [turn, is_new] = turns_.insert_or_assign(schema, std::move(name));
    try {
      return Take({rows::kDefaultSite, turn->second, Mode::kX}, Scope::kFileLock, timeout_ns,
                  lock::OnTimeout::kReturnZero) != 0;
    } catch (const Error& error) {
      // A turn only orders the attempts, so a full table or a stopped site need not stop a commit.
      if (error.cause() != Cause::kLimit && error.cause() != Cause::kSiteDown) throw;
      return false;
    }
  }

  void EndTurn(const std::string& schema) noexcept override {
    Give({rows::kDefaultSite, turns_.find(schema)->second, Mode::kX}, Scope::kFileLock);
  }

  Connection& connection_;
  DurableWrites prepared_;
  // The name of each schema's turn.
  std::map<std::string, std::string> turns_;
  rows::Workspace workspace_;
};

}  // namespace

void RegisterRowTables(const std::shared_ptr<Connection>& connection) {
  connection->transaction().set_participant(std::make_unique<RowTables>(*connection));
  rows::RegisterModule({connection, &RowTables::Of(*connection)});
}

void PrepareAtCommit(Connection& connection, std::string_view txn, std::string_view note) {
  RowTables::Of(connection).PrepareAtCommit({std::string(txn), std::string(note)});
}

bool ResolveWithRows(Connection& connection, std::string_view txn, bool commits) {
  return rows::ResolveWithRows(RowTables::Of(connection), txn, commits);
}

}  // namespace lockgraph::sqlite
