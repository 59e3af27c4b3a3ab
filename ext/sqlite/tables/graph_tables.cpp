// lock_waits, lock_cycles and lock_deadlocks.

#include "deadlock/history.h"
#include "lock/graph_latch.h"
#include "space/snapshot.h"
#include "sqlite/binding/features.h"
#include "sqlite/binding/json.h"
#include "sqlite/tables/edge_table.h"
#include "sqlite/tables/wait_rows.h"

namespace lockgraph::sqlite {
namespace {

constexpr int kEdgesColumn = 3;
constexpr int kWaiterNameColumn = 5;
constexpr int kBlockerNameColumn = 6;

Cell ArgumentCell(const std::optional<std::string>& text) { return text ? Cell(*text) : Cell(); }

std::unique_ptr<Rows> ReadCycles(const Scan& scan) {
  // Clang 14 cannot capture a structured binding.
  const auto& table = scan.arguments[0];
  const auto& waiter = scan.arguments[1];
  const auto& blocker = scan.arguments[2];
  std::vector<std::vector<Cell>> rows;
  const auto add = [&](const graph::Group& group, const auto& name) {
    rows.push_back({JsonArray(group.members, name),
                    group.victims.empty() ? Cell() : name(group.victims.back()),
                    JsonArray(group.path, name), ArgumentCell(table),
                    JsonArray(group.victims, name), ArgumentCell(waiter), ArgumentCell(blocker)});
  };
  if (table) {
    const dumps::Dump dump =
        ReadEdgeTable(scan.connection, *table, {waiter.value_or(""), blocker.value_or("")});
    const auto name = [&](TxnId number) {
      const dumps::Dump::Node& node = dump.nodes.at(number);
      const auto integer = node.is_number ? ParseInteger(node.name) : std::nullopt;
      return integer ? Cell(*integer) : Cell(node.name);
    };
    for (const graph::Group& group : graph::FindGroups(dump.nodes.size(), dump.arcs))
      add(group, name);
    return RowsOf(std::move(rows));
  }
  if (waiter || blocker) Fail(Cause::kInvalid, "lock_cycles was given columns, but no table");
  const space::Snapshot& snapshot = scan.reading.SnapshotOf(space::kQueuesPart);
  for (const graph::Group& group : graph::FindGroups(snapshot.queues, snapshot.policy)) {
    add(group, [&](TxnId node) { return Cell(snapshot.txn_names.at(node)); });
  }
  return RowsOf(std::move(rows));
}

Cell StepAsJson(const deadlock::PathStep& step) {
  return JsonObject({{"waiter", step.waiter},
                     {"blocker", step.blocker},
                     {"site", step.site},
                     {"name", step.name}});
}

std::unique_ptr<Rows> ReadDeadlockRows(const Scan& scan) {
  Session& session = scan.connection.session();
  std::vector<std::vector<Cell>> rows;
  for (const deadlock::Deadlock& each : UnderGraphLatch(session, [&](const GraphLatched& latched) {
         return deadlock::ReadDeadlocks(latched);
       })) {
    rows.push_back({each.id, FormatTime(each.at_us), std::string(Word(each.method)), each.victim,
                    JsonArray(each.path.Steps(), StepAsJson), each.messages, each.latency_us,
                    each.phantom ? Cell(std::int64_t{*each.phantom}) : Cell()});
  }
  return RowsOf(std::move(rows));
}

constexpr auto kGraphTables = std::to_array<Table>({
    {"lock_waits",
     "waiter TEXT, blocker TEXT, site TEXT, name TEXT, mode TEXT, kind TEXT, since TEXT",
     ReadWaits,
     space::kQueuesPart,
     {kWaiterColumn, kBlockerColumn, kWaitNameColumn}},
    {"lock_cycles",
     "members TEXT, victim, path TEXT, edges HIDDEN, victims TEXT, waiter_column HIDDEN, "
     "blocker_column HIDDEN",
     ReadCycles,
     space::kQueuesPart,
     {kEdgesColumn, kWaiterNameColumn, kBlockerNameColumn},
     true},
    {"lock_deadlocks",
     "id INTEGER, at TEXT, method TEXT, victim TEXT, path TEXT, messages INTEGER, "
     "latency_us INTEGER, phantom INTEGER",
     ReadDeadlockRows},
});

}  // namespace

std::span<const Table> GraphTables() { return kGraphTables; }

}  // namespace lockgraph::sqlite
