// What code for PostgreSQL and MariaDB calls beside their lock functions.

#include <set>

#include "space/snapshot.h"
#include "sqlite/binding/features.h"
#include "sqlite/functions/postgres_hash.h"

namespace lockgraph::sqlite {
namespace {

std::int64_t PidOf(TxnId txn) { return static_cast<std::int64_t>(table::SerialOf(txn)); }

void HashText(Call& call) {
  if (const auto text = call.Bytes(0))
    call.Return(static_cast<std::int32_t>(PostgresHash(*text, 0)));
}

void HashTextExtended(Call& call) {
  if (call.IsNull(0) || call.IsNull(1)) return;
  const auto seed = static_cast<std::uint64_t>(call.Integer(1));
  call.Return(static_cast<std::int64_t>(PostgresHash(call.Bytes(0).value_or(""), seed)));
}

void ConnectionId(Call& call) { call.Return(PidOf(call.session().own().id)); }

void BlockingPids(Call& call) {
  if (call.IsNull(0)) return;
  const std::int64_t pid = call.Integer(0);
  std::set<std::int64_t> blockers;
  for (const Queue& queue : space::TakeSnapshot(call.session(), space::kQueuesPart).queues) {
    for (const QueueEntry& waiter : queue.waiters) {
      if (PidOf(waiter.txn) != pid) continue;
      for (const QueueEntry& holder : queue.holders) {
        if (Blocks(holder, waiter)) blockers.insert(PidOf(holder.txn));
      }
      for (const QueueEntry* ahead = queue.waiters.data(); ahead != &waiter; ++ahead) {
        if (Blocks(*ahead, waiter)) blockers.insert(PidOf(ahead->txn));
      }
    }
  }
  std::string list;
  for (const std::int64_t blocker : blockers) list += Concat(list.empty() ? "" : ",", blocker);
  call.Return(Concat("{", list, "}"));
}

// classid, objid and objsubid, for a name that an advisory function could have made.
std::optional<std::array<std::int64_t, 3>> AdvisoryKey(std::string_view name) {
  if (!name.starts_with("pg:")) return std::nullopt;
  const std::size_t comma = std::min(name.find(','), name.size());
  const std::int64_t key = ParseInteger(name.substr(3, comma - 3)).value_or(0);
  const auto low = [](std::int64_t number) {
    return std::int64_t{static_cast<std::uint32_t>(number)};
  };
  if (name == Concat("pg:", key)) return {{low(key >> 32), low(key), 1}};
  const std::int64_t key2 = ParseInteger(name.substr(std::min(comma + 1, name.size()))).value_or(0);
  if (name != Concat("pg:", static_cast<std::int32_t>(key), ",", static_cast<std::int32_t>(key2))) {
    return std::nullopt;
  }
  return {{low(key), low(key2), 2}};
}

std::string PostgresMode(Mode mode) {
  if (mode == Mode::kX) return "ExclusiveLock";
  return mode == Mode::kS ? "ShareLock" : std::string(Word(mode));
}

std::unique_ptr<Rows> ReadPgLocks(const Scan& scan) {
  const space::Snapshot& snapshot = scan.reading.SnapshotOf(space::kLocksPart);
  std::vector<std::vector<Cell>> rows;
  // PostgreSQL has one row for the holds of both scopes.
  std::set<std::tuple<std::string_view, TxnId, Mode, bool>> shown;
  for (const space::LockRow& lock : snapshot.locks) {
    const auto key = lock.site == kLocalSite ? AdvisoryKey(lock.name) : std::nullopt;
    const bool granted = lock.position == 0;
    if (!key || !shown.emplace(lock.name, lock.txn, lock.mode, granted).second) continue;
    const Cell none;
    rows.push_back({"advisory", std::int64_t{0}, none, none, none, none, none, (*key)[0], (*key)[1],
                    (*key)[2], snapshot.txn_names.at(lock.txn), PidOf(lock.txn),
                    PostgresMode(lock.mode), std::int64_t{granted ? 1 : 0}, std::int64_t{0},
                    granted ? none : FormatTime(lock.since_us)});
  }
  return RowsOf(std::move(rows));
}

constexpr auto kCompanionFunctions = std::to_array<Function>({
    {"hashtext(text)", 1, HashText, true},
    {"hashtextextended(text, seed)", 2, HashTextExtended, true},
    {"pg_backend_pid()", 0, ConnectionId, true},
    {"pg_blocking_pids(pid)", 1, BlockingPids, true},
    {"connection_id()", 0, ConnectionId, true},
});

constexpr auto kCompanionTables = std::to_array<Table>({
    {"pg_locks",
     "locktype TEXT, database INTEGER, relation INTEGER, page INTEGER, tuple INTEGER, "
     "virtualxid TEXT, transactionid INTEGER, classid INTEGER, objid INTEGER, objsubid INTEGER, "
     "virtualtransaction TEXT, pid INTEGER, mode TEXT, granted INTEGER, fastpath INTEGER, "
     "waitstart TEXT",
     ReadPgLocks, space::kLocksPart},
});

}  // namespace

std::span<const Function> CompanionFunctions() { return kCompanionFunctions; }
std::span<const Table> CompanionTables() { return kCompanionTables; }

}  // namespace lockgraph::sqlite
