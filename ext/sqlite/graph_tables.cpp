// lock_waits, lock_cycles and lock_deadlocks.

#include "space/history.h"
#include "sqlite/edge_table.h"
#include "sqlite/features.h"
#include "sqlite/json.h"
#include "sqlite/wait_rows.h"

namespace lockgraph::sqlite {
namespace {

constexpr int kEdgesColumn = 3;

std::unique_ptr<Rows> ReadCycles(const Scan& scan) {
  std::vector<std::vector<Cell>> rows;
  if (scan.key_column == kEdgesColumn) {
    const EdgeTable edges = ReadEdgeTable(scan.connection, scan.key);
    const auto name = [&](TxnId node) { return edges.nodes.at(node); };
    for (const graph::Group& group : graph::FindGroups(edges.nodes.size(), edges.arcs)) {
      rows.push_back({JsonArray(group.members, name), name(group.victim),
                      JsonArray(group.path, name), std::string(scan.key)});
    }
    return RowsOf(std::move(rows));
  }
  const space::Picture& picture = scan.reading.PictureOf(space::kQueuesPart);
  const auto name = [&](TxnId node) { return node != 0 ? picture.txn_names.at(node) : Cell(); };
  for (const graph::Group& group : graph::FindGroups(picture.queues, picture.policy)) {
    rows.push_back(
        {JsonArray(group.members, name), name(group.victim), JsonArray(group.path, name)});
  }
  return RowsOf(std::move(rows));
}

Cell StepAsJson(const space::PathStep& step) {
  return JsonObject({{"waiter", step.waiter},
                     {"blocker", step.blocker},
                     {"site", step.site},
                     {"name", step.name}});
}

std::unique_ptr<Rows> ReadHistory(const Scan& scan) {
  space::Session& session = scan.connection.session();
  std::vector<std::vector<Cell>> rows;
  for (const space::Deadlock& each :
       UnderGraphLatch(session, [&] { return ReadDeadlocks(session); })) {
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
     "members TEXT, victim, path TEXT, edges HIDDEN",
     ReadCycles,
     space::kQueuesPart,
     {kEdgesColumn, kNoColumn, kNoColumn},
     true},
    {"lock_deadlocks",
     "id INTEGER, at TEXT, method TEXT, victim TEXT, path TEXT, messages INTEGER, "
     "latency_us INTEGER, phantom INTEGER",
     ReadHistory},
});

}  // namespace

std::span<const Table> GraphTables() { return kGraphTables; }

}  // namespace lockgraph::sqlite
