#include "twophase/prepared_writes.h"

#include <algorithm>

#include "hosts/txn_names.h"
#include "lock/graph_latch.h"
#include "table/txns.h"
#include "twophase/in_doubt.h"

namespace lockgraph::twophase {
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

bool HasWritesTables(const durable::Durable& durable) {
  return durable.Prepare("SELECT 1 FROM sqlite_schema WHERE name = 'prepared_writes'").Step();
}

durable::Durable OpenDurable(Session& session) {
  return {session.space->database(), session.interrupted()};
}

}  // namespace

std::optional<WriteSet> LoadWrites(Session& session, std::string_view name) {
  if (!AnyPrepared(session)) return std::nullopt;
  const auto id =
      static_cast<std::int64_t>(UnderGraphLatch(session, [&](const GraphLatched& latched) -> TxnId {
        const Txn* txn = hosts::FindLive(latched, name);
        return txn != nullptr && IsPrepared(*txn) ? txn->id : 0;
      }));
  if (id == 0) return std::nullopt;
  const durable::Durable durable = OpenDurable(session);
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
  const durable::Durable durable = OpenDurable(session);
  if (!HasWritesTables(durable)) return marks;
  for (store::Statement all = durable.Prepare("SELECT mark FROM prepared_writes"); all.Step();) {
    marks.push_back(all.Integer(0));
  }
  return marks;
}

bool DecideWrites(Session& session, std::int64_t mark) {
  const durable::Durable durable = OpenDurable(session);
  const bool found =
      durable.Prepare("UPDATE prepared_writes SET decided = 1 WHERE mark = ? RETURNING 1")
          .With(mark)
          .Step();
  durable.Commit();
  return found;
}

std::vector<TxnId> FindInDoubt(Session& session) {
  if (!AnyPrepared(session)) return {};
  return UnderGraphLatch(session, [&](const GraphLatched& latched) {
    std::vector<std::string> prepared;
    for (const Txn& txn : table::AllTxns(latched)) {
      if (IsPrepared(txn)) prepared.emplace_back(txn.name.view());
    }
    std::vector<TxnId> ids;
    for (const std::string& name : prepared) {
      // This notices a dead owner.
      const Txn* txn = hosts::FindLive(latched, name);
      if (txn != nullptr && txn->two_phase.phase == table::Phase::kInDoubt) ids.push_back(txn->id);
    }
    return ids;
  });
}

std::vector<std::string> FindDecided(Session& session, const std::vector<TxnId>& ids) {
  std::vector<std::string> names;
  const durable::Durable durable = OpenDurable(session);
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

void DropWrites(const durable::Durable& durable, TxnId id, std::string_view name,
                Resolution resolution, bool dealt_with) {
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

void StoreWrites(const durable::Durable& durable, TxnId id, const WriteSet& writes) {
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

}  // namespace lockgraph::twophase
