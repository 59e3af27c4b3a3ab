#include "sqlite/switches/access.h"

#include <algorithm>

#include "lock/acquire.h"
#include "lock/reaper.h"
#include "os/failure_point.h"
#include "os/futex.h"
#include "sqlite/queue/write_lock.h"
#include "sqlite/switches/set_board.h"
#include "sqlite/transaction/transaction.h"
#include "switches/bell.h"
#include "switches/rules.h"

namespace lockgraph::sqlite {

struct SwitchState {
  switches::Storage storage;
  TurnMemory turn;
};

namespace {

constexpr std::int64_t kShortestPollNs = 100 * os::kMicrosecondNs;
constexpr std::int64_t kLongestBusyPollNs = 5 * os::kMillisecondNs;
// A sender looks this often though no futex wakeups, as a setter may die between commit and ring.
constexpr std::int64_t kLongestSenderNapNs = 100 * os::kMillisecondNs;

// Waits out a lock of SQLite's that is held with no turn: by a reader, or by a writer that does
// not queue.
void WhileDatabaseIsBusy(sqlite3* db, std::int64_t deadline_ns, const std::function<void()>& step) {
  for (std::int64_t nap_ns = kShortestPollNs;; nap_ns = std::min(2 * nap_ns, kLongestBusyPollNs)) {
    try {
      return step();
    } catch (const Error& error) {
      if (error.cause() != Cause::kTimeout || os::MonotonicNs() >= deadline_ns) throw;
    }
    os::FailurePoint("switch_busy");
    os::Sleep(nap_ns);
    if (store::IsInterrupted(db)) Fail(Cause::kInterrupted, "gave up waiting for the database");
  }
}

// One that is reading cannot wait: the writer is waiting for it, or is making its snapshot stale.
bool OpenWhileReading(switches::Storage& storage) {
  try {
    return storage.OpenToWrite();
  } catch (const Error& error) {
    if (error.cause() != Cause::kTimeout) throw;
    Fail(Cause::kTimeout, "another connection has begun to write since this one began to read; ",
         "finish reading first, or start the transaction with BEGIN IMMEDIATE");
  }
}

void RollBackOwnTransaction(sqlite3* db) {
  // After an interrupt SQLite runs no ROLLBACK, but rolls back when it refuses a statement that
  // writes. It parses only those with no white space, and this one never runs in a transaction.
  for (const char* sql : {"ROLLBACK", "VACUUM;"}) {
    if (sqlite3_get_autocommit(db) == 0) sqlite3_exec(db, sql, nullptr, nullptr, nullptr);
  }
}

void InSavepoint(sqlite3* db, const std::function<void()>& body) {
  const auto run = [&](const char* sql) {
    return sqlite3_exec(db, sql, nullptr, nullptr, nullptr) == SQLITE_OK;
  };
  // It is refused under a statement that writes, whose failure then does the undoing.
  if (!run("SAVEPOINT lockgraph_switches")) return body();
  try {
    body();
  } catch (...) {
    run("ROLLBACK TO lockgraph_switches; RELEASE lockgraph_switches");
    throw;
  }
  store::Execute(db, "RELEASE lockgraph_switches", "cannot keep the change to the switches");
}

// The caller's transaction will hold SQLite's lock to its end, and the graph should show that.
void KeepTurnUntilCommit(Connection& connection, std::int64_t deadline_ns) {
  if (sqlite3_txn_state(connection.db(), "main") != SQLITE_TXN_NONE) return;
  const std::string name = WriteLockName(connection.db(), "main");
  if (name.empty()) return;
  Transaction& transaction = connection.transaction();
  WhileDatabaseIsBusy(connection.db(), deadline_ns, [&] { transaction.enlistment().Prepare(); });
  transaction.Acquire({name, {}, Mode::kX, Scope::kTransaction}, connection.timeout_ns,
                      lock::OnTimeout::kRaise);
}

// Returns whether senders should look again.
bool WriteInTurn(Connection& connection, Writes writes,
                 const std::function<void(SwitchTables&)>& body) {
  sqlite3* const db = connection.db();
  switches::Storage& storage = SwitchStorage(connection);
  const std::int64_t deadline_ns = os::DeadlineAfter(connection.timeout_ns);
  const bool reading = sqlite3_txn_state(db, "main") == SQLITE_TXN_READ;
  const bool own =
      sqlite3_get_autocommit(db) != 0 && sqlite3_txn_state(db, nullptr) != SQLITE_TXN_WRITE;
  if (sqlite3_get_autocommit(db) == 0) KeepTurnUntilCommit(connection, deadline_ns);
  // The next committer may be any connection, so a parked turn would only be in its way.
  if (writes == Writes::kSharedCommit) connection.switch_state->turn.write_ended_ns = 0;
  const WriteTurn turn(connection, "main", connection.timeout_ns, connection.switch_state->turn);
  try {
    if (own) storage.Begin();
    bool exist = reading && OpenWhileReading(storage);
    if (!reading) WhileDatabaseIsBusy(db, deadline_ns, [&] { exist = storage.OpenToWrite(); });
    if (exist) SettleOpenBatch(connection, storage);
    SwitchTables tables(storage, exist);
    if (own || writes == Writes::kOneRow) {
      body(tables);
    } else {
      InSavepoint(db, [&] { body(tables); });
    }
    os::FailurePoint("switch_written");
    if (own) WhileDatabaseIsBusy(db, deadline_ns, [&] { storage.Commit(); });
    os::FailurePoint("switch_committed");
    return tables.wakes_senders();
  } catch (...) {
    if (own) RollBackOwnTransaction(db);
    throw;
  }
}

}  // namespace

std::int64_t SwitchClockUs() { return os::WallNs() / os::kMicrosecondNs; }

switches::StoredDevice SwitchTables::Stored(std::string_view name) const {
  auto stored = exist_ ? storage_.Find(name) : std::nullopt;
  if (!stored) {
    Fail(Cause::kInvalid, "there is no device ", Quote(name),
         "; add it with switch_add(device, channels, mask)");
  }
  return std::move(*stored);
}

switches::StoredDevice SwitchTables::Current(std::string_view name) const {
  switches::StoredDevice stored = Stored(name);
  switches::Advance(stored.device, SwitchClockUs());
  return stored;
}

void SwitchTables::Save(const switches::StoredDevice& stored) {
  storage_.Save(stored);
  const auto due_us = stored.device.due_us;
  wakes_senders_ |= due_us && *due_us < stored.indexed_due_us.value_or(INT64_MAX);
  os::FailurePoint("switch_saved");
}

switches::Storage& SwitchStorage(Connection& connection) {
  Enlistment& enlistment = connection.transaction().enlistment();
  if (!connection.switch_state) {
    auto state = std::make_shared<SwitchState>(SwitchState{switches::Storage(connection.db())});
    enlistment.on_close.emplace_back([&storage = state->storage] { storage.FinalizeStatements(); });
    connection.switch_state = std::move(state);
  }
  WhileDatabaseIsBusy(connection.db(), os::DeadlineAfter(connection.timeout_ns),
                      [&] { enlistment.HearOfClose(); });
  return connection.switch_state->storage;
}

int SynchronousOf(Connection& connection) {
  switches::Storage& storage = SwitchStorage(connection);
  int level = 0;
  // The pragma needs the schema.
  WhileDatabaseIsBusy(connection.db(), os::DeadlineAfter(connection.timeout_ns),
                      [&] { level = storage.Synchronous(); });
  return level;
}

bool IsInTransaction(sqlite3* db) {
  return sqlite3_get_autocommit(db) == 0 || sqlite3_txn_state(db, "main") != SQLITE_TXN_NONE ||
         sqlite3_txn_state(db, nullptr) == SQLITE_TXN_WRITE;
}

void ReadSwitches(Connection& connection, const std::function<void(const SwitchTables&)>& body) {
  switches::Storage& storage = SwitchStorage(connection);
  WhileDatabaseIsBusy(connection.db(), os::DeadlineAfter(connection.timeout_ns),
                      [&] { body(SwitchTables(storage, storage.OpenToRead())); });
}

void WriteSwitches(Connection& connection, Writes writes,
                   const std::function<void(SwitchTables&)>& body) {
  // Found first, so that no error follows a commit.
  switches::Bell& bell = connection.session(connection.timeout_ns).header().switch_futex;
  if (WriteInTurn(connection, writes, body)) switches::Ring(bell);
}

SwitchListener::SwitchListener(Connection& connection, std::int64_t timeout_ns)
    : connection_(connection),
      deadline_ns_(os::DeadlineAfter(timeout_ns)),
      tick_ns_(kLongestSenderNapNs) {}

void SwitchListener::Listen() {
  heard_ = switches::Listen(connection_.session().header().switch_futex);
}

bool SwitchListener::Nap(std::optional<std::int64_t> due_us) {
  std::int64_t nap_ns = std::min(tick_ns_, deadline_ns_ - os::MonotonicNs());
  if (nap_ns <= 0) return false;
  if (due_us) {
    nap_ns =
        std::clamp<std::int64_t>(*due_us - SwitchClockUs(), 0, nap_ns / os::kMicrosecondNs + 1) *
        os::kMicrosecondNs;
  }
  // Nobody should wait for a turn that a sleeper has parked.
  lock::TakeBackGivenUp(connection_.session());
  const std::atomic<std::uint32_t>& futex = connection_.session().header().switch_futex;
  os::FailurePoint("switch_nap");
  os::FutexWait(futex, heard_, nap_ns);
  // A set in the caller's transaction wakeups before it is committed, so look again soon.
  tick_ns_ = futex.load() != heard_ ? kShortestPollNs : std::min(2 * tick_ns_, kLongestSenderNapNs);
  if (store::IsInterrupted(connection_.db())) {
    Fail(Cause::kInterrupted, "gave up waiting for a command");
  }
  return true;
}

}  // namespace lockgraph::sqlite
