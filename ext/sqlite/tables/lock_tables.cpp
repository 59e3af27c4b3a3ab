// lock_table and lock_transactions.

#include "space/snapshot.h"
#include "sqlite/binding/features.h"
#include "sqlite/tables/lock_table_rows.h"

namespace lockgraph::sqlite {
namespace {

using space::LockRow;
using space::Snapshot;
using space::TxnRow;

constexpr int kLockNameColumn = 1;
constexpr int kLockTxnColumn = 2;

Cell OrNull(std::int64_t number) { return number != 0 ? Cell(number) : Cell(); }
Cell OrNull(std::string_view text) { return text.empty() ? Cell() : Cell(std::string(text)); }

Cell CellOf(const Snapshot& snapshot, const LockRow& lock, int column) {
  switch (column) {
    case 0:
      return snapshot.site_names.at(lock.site);
    case kLockNameColumn:
      return lock.name;
    case kLockTxnColumn:
      return snapshot.txn_names.at(lock.txn);
    case 3:
      return std::string(Word(lock.mode));
    case 4:
      return std::string(Word(lock.scope));
    case 5:
      return lock.position == 0 ? "granted" : "waiting";
    case 6:
      return std::int64_t{lock.count};
    case 7:
      return OrNull(lock.position);
    case 8:
      return OrNull(lock.token);
    default:
      return FormatTime(lock.since_us);
  }
}

Cell CellOf(const Snapshot& snapshot, const TxnRow& txn, int column) {
  switch (column) {
    case 0:
      return txn.name;
    case 1:
      return txn.state;
    case 2:
      return OrNull(Word(txn.reason));
    case 3:
      return OrNull(txn.key.timestamp);
    case 4:
      return txn.key.priority;
    case 5:
      return txn.key.work;
    case 6:
      return std::int64_t{txn.key.locks};
    case 7:
      return std::int64_t{txn.key.restarts};
    case 8:
      return txn.home != kNoSite ? snapshot.site_names.at(txn.home) : Cell();
    case 9:
      return OrNull(txn.note);
    case 10:
      return FormatTime(txn.since_us);
    case 11:
      return txn.host;
    case 12:
      return OrNull(txn.pid);
    case 13:
      return OrNull(txn.program);
    default:
      return OrNull(txn.label);
  }
}

std::string_view KeyOf(const Snapshot& snapshot, const LockRow& lock, int column) {
  return column == kLockNameColumn ? lock.name : snapshot.txn_names.at(lock.txn);
}
std::string_view KeyOf(const Snapshot& /*snapshot*/, const TxnRow& txn, int /*column*/) {
  return txn.name;
}

// The rows of one part of a snapshot: the statement's, or a narrow one of their own.
template <auto kRows, space::Parts kPart>
class SnapshotRows : public Rows {
 public:
  explicit SnapshotRows(const Snapshot& snapshot) : snapshot_(&snapshot) {}
  explicit SnapshotRows(const Scan& scan) {
    if (scan.key_column != kNoColumn && scan.reading.HasOneReader()) {
      space::Focus focus;
      const bool by_name = kPart == space::kLocksPart && scan.key_column == kLockNameColumn;
      (by_name ? focus.name : focus.txn) = scan.key;
      narrow_ = space::TakeSnapshot(scan.connection.session(), kPart, focus);
      return;
    }
    snapshot_ = &scan.reading.SnapshotOf(kPart);
    if (scan.key_column == kNoColumn) return;
    chosen_ = &scan.reading.Lookup(
        Concat(kPart, ":", scan.key_column), scan.key, [&](Reading::Index& index) {
          for (std::size_t position = 0; position < rows().size(); ++position) {
            index[KeyOf(*snapshot_, rows()[position], scan.key_column)].push_back(position);
          }
        });
  }

  bool Next() override { return ++seen_ <= (chosen_ != nullptr ? chosen_->size() : rows().size()); }
  [[nodiscard]] Cell Get(int column) const override { return CellOf(*snapshot_, row(), column); }
  [[nodiscard]] std::optional<std::int64_t> Identity() const override { return row().id; }

 private:
  [[nodiscard]] const auto& rows() const { return snapshot_->*kRows; }
  [[nodiscard]] const auto& row() const {
    return rows()[chosen_ != nullptr ? (*chosen_)[seen_ - 1] : seen_ - 1];
  }

  Snapshot narrow_;
  const Snapshot* snapshot_ = &narrow_;
  const std::vector<std::uint64_t>* chosen_ = nullptr;
  std::size_t seen_ = 0;
};

template <auto kRows, space::Parts kPart>
std::unique_ptr<Rows> ReadPart(const Scan& scan) {
  return std::make_unique<SnapshotRows<kRows, kPart>>(scan);
}

constexpr auto kLockTables = std::to_array<Table>({
    {"lock_table",
     "site TEXT, name TEXT, txn TEXT, mode TEXT, scope TEXT, state TEXT, count INTEGER, "
     "position INTEGER, token INTEGER, since TEXT",
     ReadPart<&Snapshot::locks, space::kLocksPart>,
     space::kLocksPart,
     {kLockNameColumn, kLockTxnColumn, kNoColumn}},
    {"lock_transactions",
     kTxnColumns,
     ReadPart<&Snapshot::txns, space::kTxnsPart>,
     space::kTxnsPart,
     {0, kNoColumn, kNoColumn}},
});

}  // namespace

std::unique_ptr<Rows> AllLocksOf(const Snapshot& snapshot) {
  return std::make_unique<SnapshotRows<&Snapshot::locks, space::kLocksPart>>(snapshot);
}

std::unique_ptr<Rows> AllTxnsOf(const Snapshot& snapshot) {
  return std::make_unique<SnapshotRows<&Snapshot::txns, space::kTxnsPart>>(snapshot);
}

std::span<const Table> LockTables() { return kLockTables; }

}  // namespace lockgraph::sqlite
