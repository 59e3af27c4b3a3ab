#include "space/prepared_writes.h"

#include <algorithm>

#include "os/failure_point.h"
#include "space/acquire.h"
#include "space/in_doubt.h"
#include "space/named.h"
#include "space/prepared.h"
#include "space/sites.h"
#include "table/queues.h"
#include "table/txns.h"

namespace lockgraph::space {
namespace {

constexpr std::int64_t kWritesFormat = 1;

// The trigger stops an older lockgraph, which would free the locks and forget the rows.
constexpr auto kWritesSchema = std::to_array<std::string_view>({
    "CREATE TABLE prepared_writes(txn INTEGER PRIMARY KEY, format, mark UNIQUE, decided, segments)",
    "CREATE TABLE prepared_rows(txn, position, file, bytes, PRIMARY KEY (txn, position))",
    "CREATE TRIGGER keep_rows BEFORE DELETE ON prepared "
    "WHEN old.id IN (SELECT txn FROM prepared_writes) "
    "BEGIN SELECT RAISE(ABORT, 'the transaction has rows to write; use a newer lockgraph'); END",
});

bool HasWritesTables(const Durable& durable) {
  return durable.Prepare("SELECT 1 FROM sqlite_schema WHERE name = 'prepared_writes'").Step();
}

Durable OpenDurable(Session& session) { return {session.space->database(), session.interrupted()}; }

void StoreWrites(const Durable& durable, TxnId id, const WriteSet& writes) {
  if (writes.segments.empty()) return;
  if (!HasWritesTables(durable)) {
    for (const std::string_view sql : kWritesSchema) durable.Prepare(sql).Step();
  }
  const auto txn = static_cast<std::int64_t>(id);
  durable.Prepare("INSERT INTO prepared_writes VALUES (?, ?, ?, ?, ?)")
      .With(txn, kWritesFormat, writes.mark, std::int64_t{writes.is_decided},
            std::ssize(writes.segments))
      .Step();
  store::Statement insert = durable.Prepare("INSERT INTO prepared_rows VALUES (?, ?, ?, ?)");
  std::int64_t position = 0;
  for (const auto& [file, bytes] : writes.segments)
    insert.With(txn, ++position, file, bytes).Step();
}

// No waiter can slip in between, and none gets an edge that closes a cycle: the heir waits for
// nothing. Should the process die halfway, both transactions are reaped.
void HandOverHolds(Session& session, const Txn& heir) {
  const Txn& own = session.own();
  ReportAbort(session);
  session.Set(heir.timestamp, own.request_count != 0 ? own.timestamp : heir.timestamp);
  session.Set(heir.home, own.home);
  heir.may_block_others = true;
  session.Commit();
  table::Latched(session, session.slot().latch, [&] {
    for (const Request& hold : table::RequestsOf(session, own)) {
      if (hold.scope != Scope::kTransaction || !hold.mirror) continue;
      const Resource& resource = session[hold.resource];
      Fail(Cause::kInvalid, "rows cannot be prepared, or committed to several files, under ",
           DescribeLock(session, resource.site, resource.name()), ", a lock at another host");
    }
    for (const Request& hold : table::RequestsOf(session, own)) {
      if (hold.scope != Scope::kTransaction) continue;
      table::Latched(session, PartitionOf(session.header(), session[hold.resource]).latch, [&] {
        table::RequestsOf(session, own).Remove(hold);
        session.Add(own.request_count, -1);
        session.Set(hold.txn, session.RefOf(heir));
        table::RequestsOf(session, heir).Append(hold);
        session.Add(heir.request_count, 1);
        os::FailurePoint("prepare.handing_over");
      });
    }
  });
}

// After an error in a prepare, which may have reached the disk all the same.
void TakeBack(Session& session, const std::string& name) noexcept {
  try {
    try {
      ResolveTxn(session, name, Resolution::kRollback);
    } catch (const Error&) {
      AbandonTxn(session, name);
    }
  } catch (...) {
    // It ends, or falls in doubt, with the connection.
  }
}

}  // namespace

std::string PrepareWrites(Session& session, const std::optional<std::string>& name,
                          std::string_view note, const WriteSet& writes) {
  std::string txn = Begin(session, name, 0, 0);
  try {
    UnderGraphLatch(session, [&] { HandOverHolds(session, ExpectNamed(session, txn)); });
    PrepareTxn(session, txn, note, 0,
               [&](const Durable& durable, TxnId id) { StoreWrites(durable, id, writes); });
  } catch (...) {
    TakeBack(session, txn);
    throw;
  }
  return txn;
}

std::optional<WriteSet> LoadWrites(Session& session, std::string_view name) {
  if (!AnyPrepared(session)) return std::nullopt;
  const auto id = static_cast<std::int64_t>(UnderGraphLatch(session, [&]() -> TxnId {
    const Txn* txn = FindLive(session, name);
    return txn != nullptr && IsPrepared(*txn) ? txn->id : 0;
  }));
  if (id == 0) return std::nullopt;
  const Durable durable = OpenDurable(session);
  if (!HasWritesTables(durable)) return std::nullopt;
  store::Statement head =
      durable.Prepare("SELECT format, mark, decided, segments FROM prepared_writes WHERE txn = ?");
  if (!head.With(id).Step()) return std::nullopt;
  if (head.Integer(0) != kWritesFormat) {
    Fail(Cause::kIo, "the rows of transaction ", Quote(name), " have format ", head.Integer(0),
         ", and this lockgraph reads format ", kWritesFormat, "; use a newer lockgraph");
  }
  WriteSet writes = {head.Integer(1), head.Integer(2) != 0};
  store::Statement rows =
      durable.Prepare("SELECT file, bytes FROM prepared_rows WHERE txn = ? ORDER BY position");
  for (rows.With(id); rows.Step();) {
    writes.segments.push_back({std::string(rows.Bytes(0)), std::string(rows.Bytes(1))});
  }
  if (std::ssize(writes.segments) != head.Integer(3)) {
    durable.FailDamaged(Concat("prepared transaction ", Quote(name), " has lost rows"));
  }
  return writes;
}

std::vector<std::int64_t> MarksOfWrites(Session& session) {
  std::vector<std::int64_t> marks;
  if (!AnyPrepared(session)) return marks;
  const Durable durable = OpenDurable(session);
  if (!HasWritesTables(durable)) return marks;
  for (store::Statement all = durable.Prepare("SELECT mark FROM prepared_writes"); all.Step();) {
    marks.push_back(all.Integer(0));
  }
  return marks;
}

bool DecideWrites(Session& session, std::int64_t mark) {
  const Durable durable = OpenDurable(session);
  const bool found =
      durable.Prepare("UPDATE prepared_writes SET decided = 1 WHERE mark = ? RETURNING 1")
          .With(mark)
          .Step();
  durable.Commit();
  return found;
}

void ResolveWrites(Session& session, std::int64_t mark, Resolution resolution) {
  const auto find = [&]() -> std::pair<TxnId, std::string> {
    const Durable durable = OpenDurable(session);
    store::Statement txn = durable.Prepare(
        "SELECT id, name FROM prepared JOIN prepared_writes ON txn = id WHERE mark = ?");
    if (!txn.With(mark).Step()) return {};
    return {static_cast<TxnId>(txn.Integer(0)), std::string(txn.Bytes(1))};
  };
  const auto [id, name] = find();
  try {
    if (id != 0) ResolvePrepared(session, id, name, resolution, true);
  } catch (const Error& error) {
    if (error.cause() != Cause::kInvalid || find().first != 0) throw;
  }
}

std::vector<TxnId> FindInDoubt(Session& session) {
  if (!AnyPrepared(session)) return {};
  return UnderGraphLatch(session, [&] {
    std::vector<std::string> prepared;
    for (const Txn& txn : table::AllTxns(session)) {
      if (IsPrepared(txn)) prepared.emplace_back(txn.name.view());
    }
    std::vector<TxnId> ids;
    for (const std::string& name : prepared) {
      // This notices a dead owner.
      const Txn* txn = FindLive(session, name);
      if (txn != nullptr && txn->phase == table::Phase::kInDoubt) ids.push_back(txn->id);
    }
    return ids;
  });
}

std::vector<std::string> FindDecided(Session& session, const std::vector<TxnId>& ids) {
  std::vector<std::string> names;
  const Durable durable = OpenDurable(session);
  if (!HasWritesTables(durable)) return names;
  store::Statement decided = durable.Prepare(
      "SELECT id, name FROM prepared JOIN prepared_writes ON txn = id WHERE decided");
  while (decided.Step()) {
    if (std::ranges::count(ids, static_cast<TxnId>(decided.Integer(0))) != 0) {
      names.emplace_back(decided.Bytes(1));
    }
  }
  return names;
}

void DropWrites(const Durable& durable, TxnId id, std::string_view name, Resolution resolution,
                bool dealt_with) {
  if (!HasWritesTables(durable)) return;
  const auto txn = static_cast<std::int64_t>(id);
  store::Statement head =
      durable.Prepare("DELETE FROM prepared_writes WHERE txn = ? RETURNING decided");
  if (!head.With(txn).Step()) return;
  if (!dealt_with && (resolution == Resolution::kCommit || head.Integer(0) != 0)) {
    Fail(Cause::kInvalid, "transaction ", Quote(name), " has rows to write; call lock_commit() on ",
         "its own host, from a connection that has its files attached");
  }
  durable.Prepare("DELETE FROM prepared_rows WHERE txn = ?").With(txn).Step();
}

}  // namespace lockgraph::space
