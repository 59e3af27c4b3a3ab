#include "sqlite/transaction/read_committed.h"

#include <algorithm>
#include <cstring>

#include "core/error.h"
#include "core/scoped_value.h"
#include "sqlite/transaction/savepoint_statement.h"
#include "store/database.h"

namespace lockgraph::sqlite {
namespace {

constexpr std::string_view kCannotReopen = "cannot carry the transaction on";
// An interrupt that was meant for the application's statement can hit ours.
constexpr int kTriesToReopen = 3;

}  // namespace

ReadCommitted::ReadCommitted(sqlite3* db, Enlistment& enlistment)
    : db_(db), enlistment_(enlistment), commit_(db), begin_(db) {
  enlistment.on_close.emplace_back([this] {
    const ScopedValue in_callback(in_callback_, true);
    commit_.Finalize();
    begin_.Finalize();
  });
}

void ReadCommitted::SetIsolation(Isolation isolation) {
  if (IsOpen()) {
    if (isolation == isolation_) return;
    Fail(Cause::kInvalid, "isolation cannot be changed inside a transaction; set it before BEGIN, ",
         "while the driver is in autocommit");
  }
  if (isolation == Isolation::kReadCommitted) {
    if (sqlite3_api->trace_v2 == nullptr) {
      Fail(Cause::kInvalid, "read-committed needs a SQLite built without SQLITE_OMIT_TRACE");
    }
    enlistment_.HearOfClose();
    sqlite3_trace_v2(db_, SQLITE_TRACE_STMT | SQLITE_TRACE_PROFILE, Trace, this);
    followed_ = {};
    none_runs_ = false;
    runs_alone_ = nullptr;
    may_defer_foreign_keys_ = true;
  }
  isolation_ = isolation;
}

int ReadCommitted::Trace(unsigned event, void* self, void* statement, void* detail) noexcept {
  auto& it = *static_cast<ReadCommitted*>(self);
  // Only here is it certain that the callback to remove is ours.
  if (it.isolation_ == Isolation::kSnapshot) return sqlite3_trace_v2(it.db_, 0, nullptr, nullptr);
  if (it.in_callback_ || it.enlistment_.busy()) return 0;
  const ScopedValue in_callback(it.in_callback_, true);
  auto* traced = static_cast<sqlite3_stmt*>(statement);
  try {
    // SQLite shows a nested statement, or a trigger, as a comment of its own making.
    event == SQLITE_TRACE_STMT ? it.OnStart(traced, detail != sqlite3_sql(traced))
                               : it.OnEnd(traced);
  } catch (...) {
    it.followed_.pinned = true;
    // The statement must not run outside the transaction that the application believes in.
    if (it.reopening_ && event == SQLITE_TRACE_STMT) sqlite3_interrupt(it.db_);
  }
  return 0;
}

void ReadCommitted::OnStart(sqlite3_stmt* statement, bool is_nested) {
  runs_alone_ = std::exchange(none_runs_, false) && !is_nested ? statement : nullptr;
  if (reopening_) [[unlikely]] {
    Reopen();
  }
  if (!is_nested && followed_.open && !IsOpen()) followed_ = {};
}

void ReadCommitted::OnEnd(sqlite3_stmt* statement) {
  const bool is_busy = sqlite3_stmt_busy(statement) != 0;
  // With no row it was refused as busy, and may be stepped again. With one it is being reset.
  const bool is_over = !is_busy || sqlite3_data_count(statement) != 0;
  const bool ran_alone = std::exchange(runs_alone_, nullptr) == statement;
  none_runs_ = is_over && (ran_alone || !AnotherIsRunning(statement));
  if (reopening_) return;
  if (sqlite3_stmt_readonly(statement) == 0) {
    // Where the enlistment is in `temp`, its write hides the application's.
    followed_.pinned |= IsOpen() && std::strcmp(enlistment_.schema(), kPrivateSchema) != 0 &&
                        sqlite3_txn_state(db_, "temp") == SQLITE_TXN_WRITE;
  } else if (is_over && sqlite3_column_count(statement) == 0) {
    Follow(statement);
  }
  if (!none_runs_ || !followed_.open || followed_.pinned || !IsOpen() || !HasOnlyRead()) return;
  // SQLite calls before it lets go of a statement that is reset in the middle of its result.
  if (is_busy) sqlite3_reset(statement);
  DropSnapshot();
}

void ReadCommitted::Follow(sqlite3_stmt* statement) {
  using Verb = SavepointStatement::Verb;
  SavepointStatement read = ReadSavepointStatement(sqlite3_sql(statement));
  may_defer_foreign_keys_ |= read.verb == Verb::kDeferForeignKeys;
  if (!IsOpen()) {
    followed_ = {};
    return;
  }
  if (!std::exchange(followed_.open, true)) {
    followed_.opened_by_savepoint = read.verb == Verb::kSavepoint;
  }
  if (read.verb == Verb::kOther || read.verb == Verb::kDeferForeignKeys) return;
  // Nothing says whether it ran.
  followed_.pinned |= !none_runs_ && store::IsInterrupted(db_);
  std::vector<std::string>& names = followed_.savepoints;
  if (read.verb == Verb::kSavepoint) return names.push_back(std::move(read.name));
  const auto named = std::find_if(names.rbegin(), names.rend(), [&](const std::string& name) {
    return sqlite3_stricmp(name.c_str(), read.name.c_str()) == 0;
  });
  if (named == names.rend()) return;
  names.erase(named.base() - (read.verb == Verb::kRelease ? 1 : 0), names.end());
  // Releasing it would have ended the transaction, so that was refused.
  followed_.pinned |= followed_.opened_by_savepoint && names.empty();
}

bool ReadCommitted::AnotherIsRunning(const sqlite3_stmt* statement) const {
  for (sqlite3_stmt* each = nullptr; (each = sqlite3_next_stmt(db_, each)) != nullptr;) {
    if (each != statement && sqlite3_stmt_busy(each) != 0) return true;
  }
  return false;
}

bool ReadCommitted::HasOnlyRead() const {
  if (!enlistment_.enlisted()) return sqlite3_txn_state(db_, nullptr) == SQLITE_TXN_READ;
  int most = SQLITE_TXN_NONE;
  for (int index = 0; const char* schema = sqlite3_db_name(db_, index); ++index) {
    if (std::strcmp(schema, enlistment_.schema()) == 0) continue;
    most = std::max(most, sqlite3_txn_state(db_, schema));
  }
  return most == SQLITE_TXN_READ;
}

bool ReadCommitted::DefersForeignKeys() {
  if (!may_defer_foreign_keys_) return false;
  store::Statement pragma(db_, "PRAGMA defer_foreign_keys", std::string(kCannotReopen));
  may_defer_foreign_keys_ = pragma.Step() && pragma.Integer(0) != 0;
  return may_defer_foreign_keys_;
}

void ReadCommitted::DropSnapshot() {
  if (!commit_.prepared() || !begin_.prepared()) {
    enlistment_.HearOfClose();
    if (commit_.Prepare("COMMIT") != SQLITE_OK || begin_.Prepare("BEGIN") != SQLITE_OK) return;
  }
  const Reopening reopening = {enlistment_.enlisted(), DefersForeignKeys()};
  enlistment_.set_muted(true);
  commit_.Run();
  if (IsOpen()) return enlistment_.set_muted(false);
  reopening_ = reopening;
  for (int tries = 1; reopening_; ++tries) {
    try {
      Reopen();
    } catch (const Error&) {
      // The start of the next statement tries again.
      if (tries == kTriesToReopen) throw;
    }
  }
}

// Takes up where an earlier call failed.
void ReadCommitted::Reopen() {
  Reopening& left = reopening_.value();
  const auto make_savepoint = [&] {
    const std::string& name = followed_.savepoints.at(left.savepoints_made);
    store::Execute(db_, "SAVEPOINT " + store::QuoteIdentifier(name), kCannotReopen);
    ++left.savepoints_made;
  };
  if (!IsOpen()) {
    left.savepoints_made = 0;
    if (followed_.opened_by_savepoint) {
      make_savepoint();
    } else if (begin_.Prepare("BEGIN") != SQLITE_OK || begin_.Run() != SQLITE_OK) {
      store::FailSql(db_, kCannotReopen);
    }
  }
  if (followed_.opened_by_savepoint)
    left.savepoints_made = std::max<std::size_t>(left.savepoints_made, 1);
  if (left.enlists && !enlistment_.enlisted()) enlistment_.Enlist();
  while (left.savepoints_made < followed_.savepoints.size()) make_savepoint();
  if (left.defers_foreign_keys) {
    // It takes effect as it is prepared. Running it would have every statement prepared again.
    const store::Statement pragma(db_, "PRAGMA defer_foreign_keys = ON",
                                  std::string(kCannotReopen));
  }
  enlistment_.set_muted(false);
  reopening_.reset();
}

}  // namespace lockgraph::sqlite
