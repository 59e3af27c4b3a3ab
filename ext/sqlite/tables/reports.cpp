// lock_dot, lock_status and lock_version.

#include "graph/dot.h"
#include "space/snapshot.h"
#include "sqlite/binding/features.h"
#include "sqlite/binding/json.h"
#include "sqlite/tables/edge_table.h"
#include "sqlite/tables/wait_rows.h"

namespace lockgraph::sqlite {
namespace {

constexpr std::size_t kMaxStatusBytes = std::size_t{256} << 20;

void LockDot(Call& call) {
  const dumps::Choice choice = {std::string(call.Bytes(1).value_or("")),
                                std::string(call.Bytes(2).value_or(""))};
  if (const auto table = call.Bytes(0)) {
    return call.Return(DumpDot(ReadEdgeTable(call.connection(), *table, choice)));
  }
  if (!call.IsNull(1) || !call.IsNull(2)) call.Refuse(0, "must name the table of these columns");
  const space::Snapshot snapshot = space::TakeSnapshot(call.session(), space::kQueuesPart);
  call.Return(graph::WaitGraphDot(snapshot.queues, snapshot.policy,
                                  {[&](TxnId node) { return snapshot.txn_names.at(node); },
                                   [&](SiteId site) { return snapshot.site_names.at(site); }}));
}

// The number and the `"name":` of each column that is not hidden.
std::vector<std::pair<int, std::string>> JsonKeysOf(const Table& table) {
  std::vector<std::pair<int, std::string>> keys;
  int number = 0;
  for (std::string_view rest = table.columns; !rest.empty(); ++number) {
    const std::string_view column = Trim(rest.substr(0, rest.find(',')));
    rest.remove_prefix(std::min(rest.find(','), rest.size() - 1) + 1);
    if (column.ends_with("HIDDEN")) continue;
    keys.emplace_back(number, Concat("\"", column.substr(0, column.find(' ')), "\":"));
  }
  return keys;
}

// Says first where it has thinned out lock_waits.
std::unique_ptr<Rows> RowsToReport(std::string& out, const Table& table, const Scan& scan) {
  if (table.read != ReadWaits) return table.read(scan);
  const space::Snapshot& snapshot = scan.reading.SnapshotOf(space::kQueuesPart);
  const std::vector<const Queue*> crowded = CrowdedQueues(snapshot);
  if (crowded.empty()) return table.read(scan);
  const auto describe = [&](const Queue* queue) {
    return JsonObject({{"site", snapshot.site_names.at(queue->site)}, {"name", queue->name}});
  };
  out += Concat("\"thinned\":", JsonArray(crowded, describe).text, ",");
  return ThinnedWaitsOf(snapshot);
}

void AppendTable(std::string& out, const Table& table, const Scan& scan) {
  const auto keys = JsonKeysOf(table);
  const auto rows = RowsToReport(out, table, scan);
  out += Concat("\"", table.name, "\":[");
  while (rows->Next()) {
    out += out.back() == '[' ? "{" : ",{";
    for (const auto& [column, key] : keys) {
      out += Concat(column > 0 ? "," : "", key, ToJson(rows->Get(column)).text);
    }
    out += '}';
    if (out.size() > kMaxStatusBytes) {
      Fail(Cause::kLimit, "lock_status() would pass 256 MB at ", table.name,
           "; name the tables that you need, or query them");
    }
  }
  out += ']';
}

// All of the lock_* tables, or those of them and of dining_* that the call names, with commas
// between.
std::vector<const Table*> ChooseTables(Call& call) {
  std::vector<const Table*> all;
  for (const auto group : kTableGroups) {
    for (const Table& table : group()) {
      const std::string_view name = table.name;
      if (name.starts_with("lock_") || (name.starts_with("dining_") && !call.IsNull(0)))
        all.push_back(&table);
    }
  }
  if (call.IsNull(0)) {
    // The first wait for other hosts, and the other can be megabytes long.
    std::erase_if(all, [](const Table* table) {
      const std::string_view name = table->name;
      return name.starts_with("lock_cluster_") || name == "lock_history";
    });
    return all;
  }
  std::vector<const Table*> chosen;
  for (std::string_view rest = *call.Bytes(0); !rest.empty();) {
    const std::string_view name = rest.substr(0, rest.find(','));
    rest.remove_prefix(std::min(name.size() + 1, rest.size()));
    const auto found =
        std::ranges::find_if(all, [&](const Table* table) { return SameWord(name, table->name); });
    if (found == all.end()) call.Refuse(0, "must list tables, such as 'lock_waits, lock_cycles'");
    if (std::ranges::count(chosen, *found) == 0) chosen.push_back(*found);
  }
  return chosen;
}

void LockStatus(Call& call) {
  const std::vector<const Table*> tables = ChooseTables(call);
  Reading reading(call.connection());
  for (const Table* table : tables) reading.Expect(table->parts);
  Json status = {"{"};
  for (const Table* table : tables) {
    if (table != tables.front()) status.text += ',';
    AppendTable(status.text, *table, {call.connection(), reading});
  }
  status.text += '}';
  call.Return(status);
}

void LockVersion(Call& call) { call.Return(LOCKGRAPH_VERSION); }

constexpr auto kReportFunctions = std::to_array<Function>({
    {"lock_dot(table, waiter_column, blocker_column)", 0, LockDot, true},
    {"lock_status(tables)", 0, LockStatus, true},
    {"lock_version()", 0, LockVersion, true},
});

}  // namespace

std::span<const Function> ReportFunctions() { return kReportFunctions; }

}  // namespace lockgraph::sqlite
