#include "rows/commit/commit.h"

#include <algorithm>

#include "core/error.h"
#include "os/failure_point.h"
#include "rows/commit/apply.h"
#include "rows/commit/locked_files.h"
#include "rows/commit/redo.h"
#include "rows/transaction/row_write.h"

namespace lockgraph::rows {
namespace {

using Progress = Workspace::Progress;

// Turns one of a connection's switches off for a scope.
class SwitchedOff {
 public:
  SwitchedOff(sqlite3* db, int option, bool matters) : db_(db), option_(option) {
    if (matters) sqlite3_db_config(db, option, -1, &was_on_);
    if (was_on_ != 0) sqlite3_db_config(db, option, 0, nullptr);
  }
  ~SwitchedOff() {
    if (was_on_ != 0) sqlite3_db_config(db_, option_, 1, nullptr);
  }
  SwitchedOff(const SwitchedOff&) = delete;
  SwitchedOff& operator=(const SwitchedOff&) = delete;

 private:
  sqlite3* db_;
  int option_;
  int was_on_ = 0;
};

class Committer {
 public:
  explicit Committer(Workspace& workspace) : workspace_(workspace), host_(workspace.host()) {}

  void Run() {
    SortFiles();
    RefuseIfNotAtomic();
    const bool is_two_phase = workspace_.preparation() || private_.size() > 1;
    for (File* file : by_application_) LockByApplication(*file);
    LockedFiles locked(std::move(private_), is_two_phase);
    for (FileWriter* writer : locked.writers()) Write(writer->file(), writer->file().Private());
    try {
      for (File* file : by_application_) WriteByApplication(*file);
      os::FailurePoint("rows.applied");
      is_two_phase ? PrepareOrDecide(locked) : locked.Commit();
    } catch (...) {
      // Only a rollback can take back what the application's connection has written.
      if (!by_application_.empty()) workspace_.progress = Progress::kSpoiled;
      throw;
    }
    workspace_.progress = Progress::kWritten;
  }

 private:
  void SortFiles() {
    const File* last = nullptr;
    for (const Change& change : workspace_.changes()) {
      File& file = change.table->file();
      if (&file == std::exchange(last, &file) || IsSorted(file)) continue;
      if (!file.IsAttachedAs(file.schema())) {
        Fail(Cause::kInvalid, "the database ", Quote(file.schema()), " was detached before COMMIT");
      }
      for (Reader* reader : file.readers()) reader->BeforeCommit();
      file.DrainReaders();
      file.NeedsApplication() ? by_application_.push_back(&file)
                              : private_.push_back(&workspace_.CatalogOf(file).writer);
    }
  }

  [[nodiscard]] bool IsSorted(const File& file) const {
    return std::ranges::count(by_application_, &file) != 0 ||
           std::ranges::any_of(private_, [&](auto* each) { return &each->file() == &file; });
  }

  void RefuseIfNotAtomic() const {
    const auto on_disk = static_cast<std::size_t>(
        std::ranges::count_if(by_application_, [](File* each) { return !each->path().empty(); }));
    const bool prepares = workspace_.preparation().has_value();
    if (prepares && on_disk < by_application_.size()) {
      Fail(Cause::kInvalid, "rows of a database in memory cannot be prepared");
    }
    const bool needs_private = prepares || !private_.empty() || on_disk > 1;
    const std::vector<std::string> written = host_.WrittenFiles();
    const auto has_rows = [&](const std::string& path) {
      return std::ranges::count(by_application_, path, &File::path) != 0;
    };
    if (on_disk == 0 ? !needs_private || written.empty()
                     : !needs_private && std::ranges::all_of(written, has_rows)) {
      return;
    }
    Fail(Cause::kInvalid, prepares ? "a prepared transaction" : "a commit to several files",
         " can write only row-locked tables, and this connection holds SQLite's own locks; use ",
         "a plain BEGIN, and a row-locked table for each table that the transaction uses");
  }

  // Takes the write lock before anything is written, so that SQLITE_BUSY leaves nothing half done.
  void LockByApplication(File& file) const {
    const Route route = file.application();
    if (sqlite3_txn_state(route.db, file.schema().c_str()) == SQLITE_TXN_WRITE) return;
    for (const auto& [catalog, table] : workspace_.joined()) {
      if (&catalog->file != &file) continue;
      const SwitchedOff keys(route.db, SQLITE_DBCONFIG_ENABLE_FKEY, HasForeignKeys(file));
      RunOnce(route.db,
              Concat("DELETE FROM ", route.Qualify(table->definition().name), " WHERE 0"));
      return;
    }
  }

  [[nodiscard]] bool HasForeignKeys(const File& file) const {
    return std::ranges::any_of(workspace_.joined(), [&](const OpenTable& open) {
      const Definition& definition = open.table->definition();
      return &open.catalog->file == &file &&
             !(definition.to_parents.empty() && definition.from_children.empty());
    });
  }

  void WriteByApplication(File& file) {
    sqlite3* db = host_.db();
    const std::int64_t last_rowid = sqlite3_last_insert_rowid(db);
    const OnExit restore([&] { sqlite3_set_last_insert_rowid(db, last_rowid); });
    const SwitchedOff keys(db, SQLITE_DBCONFIG_ENABLE_FKEY, HasForeignKeys(file));
    Write(file, file.application());
  }

  void Write(File& file, const Route& route) {
    // Raises where a definition has changed.
    for (const auto& [catalog, table] : workspace_.joined()) {
      if (&catalog->file == &file) table->BeginRead(route);
    }
    Applier applier(route, file.queries(route));
    for (const Change& change : workspace_.changes()) {
      if (&change.table->file() != &file) continue;
      applier.Apply(change.table->definition().layout, change.before, change.after,
                    change.sequence);
    }
    for (const Change& change : workspace_.changes()) {
      if (&change.table->file() == &file && change.checks_keys) CheckKeys(route, change);
    }
  }

  // For the deferred ones, and against tables that were written without row locks.
  void CheckKeys(const Route& route, const Change& change) {
    const Definition& table = change.table->definition();
    const auto& [before, after] = std::tie(change.before, change.after);
    for (const ForeignKey& key : table.to_parents) {
      if (!after || !MayChangeChildKey(table, key, before, after, 0)) continue;
      if (Link(workspace_, *change.table, key).IsOrphan(route, after)) FailForeignKey();
    }
    for (const ForeignKey& key : table.from_children) {
      if (!before || !ChangesUniqueKey(table, before, after)) break;
      const Link link(workspace_, *change.table, key);
      if (!Differs(before, after, link.parent_parts())) continue;
      if (link.HasOrphans(route, KeyOf(before, link.parent_parts()))) FailForeignKey();
    }
  }

  void PrepareOrDecide(LockedFiles& locked) {
    PreparedWrites& prepared = host_.prepared();
    WriteSet writes = MakeWriteSet(workspace_.changes());
    // The old rows must outlast a power cut too, or the changes would not fit them afterwards.
    for (FileWriter* writer : locked.writers()) writer->SyncWal();
    if (const auto& preparation = workspace_.preparation()) {
      locked.Rollback();
      prepared.Prepare(preparation->txn, preparation->note, writes);
      return;
    }
    const std::vector<std::int64_t> live = prepared.Marks();
    std::string note = "committed to";
    for (FileWriter* writer : locked.writers()) {
      StoreMark(writer->file(), writes.mark, live);
      note += Concat(" ", writer->file().RelativePath());
    }
    writes.is_decided = true;
    const std::string txn = prepared.Prepare(std::nullopt, note, writes);
    os::FailurePoint("rows.decided");
    Finish(locked, txn, writes.mark);
  }

  // Nothing can undo the commit now, so a failure only leaves the rest to whoever needs the rows.
  void Finish(LockedFiles& locked, const std::string& txn, std::int64_t mark) noexcept {
    try {
      locked.Commit();
      os::FailurePoint("rows.synced");
      host_.prepared().Resolve(mark, true);
    } catch (...) {
      locked.Rollback();
      host_.prepared().Abandon(txn);
    }
  }

  Workspace& workspace_;
  Host& host_;
  std::vector<FileWriter*> private_;
  std::vector<File*> by_application_;
};

}  // namespace

void Commit(Workspace& workspace) {
  workspace.FailIfSpoiled();
  if (workspace.progress == Progress::kWritten) return;
  if (workspace.changes().empty() && !workspace.preparation()) return;
  workspace.MarkUsed();
  Committer(workspace).Run();
}

}  // namespace lockgraph::rows
