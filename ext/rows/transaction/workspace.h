#pragma once

// One connection's row-locked tables, and what its SQL transaction has done to them.

#include <deque>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "rows/sql/running.h"
#include "rows/sql/temp_schema.h"
#include "rows/tables/file_writer.h"
#include "rows/tables/table.h"

namespace lockgraph::rows {

// What a transaction's changes may take in memory.
constexpr std::size_t kMaxStagedBytes = std::size_t{1} << 30;

// A file, and those of its tables that have been used.
struct Catalog {
  Catalog(Host& host, const std::string& schema) : file(host, schema), writer(file) {}

  File file;
  FileWriter writer;
  // By name in lower case.
  std::map<std::string, Table> tables;
};

// The arguments of lock_rows().
struct Target {
  std::string schema = "main";
  std::string table;
  std::string site = std::string(kDefaultSite);

  bool operator==(const Target&) const = default;
};

struct OpenTable {
  std::shared_ptr<Catalog> catalog;
  Table* table = nullptr;
};

class Workspace {
 public:
  // Finishes decided commits that their coordinators have left. Returns whether it found any.
  using Recover = bool (*)(Workspace&, bool surely);

  Workspace(Host& host, Recover recover);

  [[nodiscard]] Host& host() const { return host_; }
  RunningStatements& running() { return running_; }
  TempSchema& temp() { return temp_; }

  // The table behind the virtual table `alias`. It is kept until Drop(), since SQLite connects
  // virtual tables again at each change of schema.
  OpenTable Open(const std::string& alias, const Target& target, bool is_new);
  void Drop(const std::string& alias) noexcept { aliases_.erase(alias); }
  // Another table of the same file, which has joined the transaction.
  Table& Neighbour(const Table& table, const std::string& name);
  // Whether that table of the same file has a row-locked table on this connection.
  [[nodiscard]] bool IsRowLocked(const File& file, std::string_view name) const;
  [[nodiscard]] Catalog& CatalogOf(const File& file) const;
  // Lets go of all that the private connections are reading.
  void DrainReaders();
  // Call where this connection commits through other objects than its catalogs.
  void NoteCommitElsewhere() noexcept;
  void FinalizeStatements() noexcept;

  // Whether statements take locks now.
  [[nodiscard]] bool IsInTransaction() const;
  // Call before each use of a table in a transaction.
  void Join(Table& table);
  // Call before a read outside one.
  void FinishAbandonedCommits() { recover_(*this, false); }
  // Call where a cursor has failed.
  void AfterFailedRead() noexcept;
  // Call once a statement has been given a result. See Table::Use().
  void MarkUsed() noexcept;
  [[nodiscard]] const std::vector<OpenTable>& joined() const { return joined_; }

  [[nodiscard]] const std::deque<Change>& changes() const { return changes_; }
  void Stage(Change change);
  void UndoTo(std::size_t count) noexcept;

  void OnSavepoint(int level);
  void OnRelease(int level) noexcept;
  void OnRollbackTo(int level) noexcept;
  void OnEnd() noexcept;
  void OnLostTouch() noexcept;

  // From lock_prepare_xact().
  struct Preparation {
    std::string txn;
    std::string note;
  };
  void PrepareAtCommit(Preparation preparation);
  [[nodiscard]] const std::optional<Preparation>& preparation() const { return preparation_; }

  // SQLite can still refuse a COMMIT as busy after the changes have been written.
  enum class Progress : std::uint8_t { kOpen, kWritten, kSpoiled };
  Progress progress = Progress::kOpen;
  void FailIfSpoiled() const;

 private:
  struct Savepoint {
    int level;
    std::size_t changes;
  };

  std::shared_ptr<Catalog> FindCatalog(const std::string& schema);
  Table& TableIn(Catalog& catalog, const std::string& name, const std::string& site);
  void Enlist();
  void Acquire(File& file, const LockRequest& lock);
  void AcquireBesideFileLocks(const LockRequest& lock);

  Host& host_;
  Recover recover_;
  RunningStatements running_;
  TempSchema temp_;
  std::vector<std::weak_ptr<Catalog>> catalogs_;
  std::map<std::string, std::pair<Target, OpenTable>> aliases_;
  std::vector<OpenTable> joined_;
  std::deque<Change> changes_;
  std::size_t staged_bytes_ = 0;
  // Those that it has heard of. Any other is older than every change.
  std::vector<Savepoint> savepoints_;
  std::optional<Preparation> preparation_;
  bool lost_changes_ = false;
};

}  // namespace lockgraph::rows
