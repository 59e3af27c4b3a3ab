// The tables that show every host.

#include "space/cluster_snapshot.h"
#include "space/snapshot.h"
#include "sqlite/binding/features.h"
#include "sqlite/tables/lock_table_rows.h"
#include "sqlite/tables/wait_rows.h"

namespace lockgraph::sqlite {
namespace {

// The rows of a table of one host, for each host in turn, after a column that names it. A host that
// did not answer has one row, with `unreachable` in the column `kStateColumn`.
template <space::Parts kPart, std::unique_ptr<Rows> (*kRowsOf)(const space::Snapshot&),
          int kStateColumn>
class ClusterRows : public Rows {
 public:
  static std::unique_ptr<Rows> Read(const Scan& scan) {
    return std::make_unique<ClusterRows>(space::GatherSnapshots(scan.connection.session(), kPart));
  }
  explicit ClusterRows(std::vector<space::HostSnapshot> hosts) : hosts_(std::move(hosts)) {}

  bool Next() override {
    while (rows_ == nullptr || !rows_->Next()) {
      if (begun_ == hosts_.size()) return false;
      const std::optional<space::Snapshot>& snapshot = hosts_[begun_++].snapshot;
      std::vector<Cell> silent(kStateColumn);
      silent.emplace_back("unreachable");
      rows_ = snapshot ? kRowsOf(*snapshot) : RowsOf({silent});
    }
    return true;
  }

  [[nodiscard]] Cell Get(int column) const override {
    return column == 0 ? hosts_[begun_ - 1].host : rows_->Get(column - 1);
  }

 private:
  std::vector<space::HostSnapshot> hosts_;
  std::size_t begun_ = 0;
  std::unique_ptr<Rows> rows_;
};

// Each host's own transactions, which have its name in a column of theirs already.
std::unique_ptr<Rows> ReadClusterTxns(const Scan& scan) {
  constexpr int kColumns = 15;
  constexpr int kHostColumn = 11;
  std::vector<std::vector<Cell>> rows;
  for (auto& [host, snapshot] :
       space::GatherSnapshots(scan.connection.session(), space::kTxnsPart)) {
    if (!snapshot) {
      std::vector<Cell>& silent = rows.emplace_back(kColumns);
      silent[1] = "unreachable";
      silent[kHostColumn] = host;
      continue;
    }
    std::erase_if(snapshot->txns, [&own = host](const auto& txn) { return txn.host != own; });
    for (const auto txns = AllTxnsOf(*snapshot); txns->Next();) {
      std::vector<Cell>& row = rows.emplace_back();
      for (int column = 0; column < kColumns; ++column) row.push_back(txns->Get(column));
    }
  }
  return RowsOf(std::move(rows));
}

constexpr auto kClusterTables = std::to_array<Table>({
    {"lock_cluster_table",
     "host TEXT, site TEXT, name TEXT, txn TEXT, mode TEXT, scope TEXT, state TEXT, count INTEGER, "
     "position INTEGER, token INTEGER, since TEXT",
     ClusterRows<space::kLocksPart, AllLocksOf, 5>::Read},
    {"lock_cluster_waits",
     "host TEXT, waiter TEXT, blocker TEXT, site TEXT, name TEXT, mode TEXT, kind TEXT, since TEXT",
     ClusterRows<space::kQueuesPart, AllWaitsOf, 5>::Read},
    {"lock_cluster_transactions", kTxnColumns, ReadClusterTxns},
});

}  // namespace

std::span<const Table> ClusterTables() { return kClusterTables; }

}  // namespace lockgraph::sqlite
