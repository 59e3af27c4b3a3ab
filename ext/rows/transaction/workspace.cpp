#include "rows/transaction/workspace.h"

#include <algorithm>
#include <list>
#include <utility>

#include "core/error.h"
#include "core/sql_tokens.h"

namespace lockgraph::rows {
namespace {

// With the nodes that put it in order, and the remembered copy of its old row.
std::size_t BytesOf(const Change& change) {
  constexpr std::size_t kOverhead = 256;
  return kOverhead + 2 * change.before.encoded().size() + change.after.encoded().size();
}

}  // namespace

Workspace::Workspace(Host& host, Recover recover)
    : host_(host), recover_(recover), running_(host.db()), temp_(host.db()) {}

std::shared_ptr<Catalog> Workspace::FindCatalog(const std::string& schema) {
  if (sqlite3_db_readonly(host_.db(), schema.c_str()) < 0) {
    Fail(Cause::kInvalid, "there is no database ", Quote(schema), "; ATTACH it first");
  }
  std::erase_if(catalogs_, [](const auto& catalog) { return catalog.expired(); });
  for (const auto& known : catalogs_) {
    std::shared_ptr<Catalog> catalog = known.lock();
    const File& file = catalog->file;
    if (file.IsAttachedAs(schema) && file.IsAttachedAs(file.schema())) return catalog;
  }
  auto catalog = std::make_shared<Catalog>(host_, schema);
  catalogs_.push_back(catalog);
  return catalog;
}

Table& Workspace::TableIn(Catalog& catalog, const std::string& name, const std::string& site) {
  const auto [at, is_new] = catalog.tables.try_emplace(
      LowerCase(name), catalog.file, name,
      [this, &file = catalog.file](const LockRequest& lock) { Acquire(file, lock); });
  if (is_new) at->second.site = site;
  return at->second;
}

OpenTable Workspace::Open(const std::string& alias, const Target& target, bool is_new) {
  const auto known = aliases_.find(alias);
  if (!is_new && known != aliases_.end() && known->second.first == target) {
    const OpenTable& open = known->second.second;
    // Connecting must not fail where the stored table is gone, or this one could not be dropped.
    if (sqlite3_db_readonly(host_.db(), target.schema.c_str()) < 0 ||
        open.catalog->file.IsAttachedAs(target.schema)) {
      return open;
    }
  }
  OpenTable open = {FindCatalog(target.schema)};
  open.table = &TableIn(*open.catalog, target.table, target.site);
  Table& table = *open.table;
  if (table.site != target.site) {
    temp_.Refresh();
    const auto uses_it = [&](const auto& other) {
      return other.first != alias && other.second.second.table == &table &&
             temp_.Hides(other.first);
    };
    if (table.has_begun() || std::ranges::any_of(aliases_, uses_it)) {
      Fail(Cause::kInvalid, "the locks of ", Quote(target.table), " are at site ",
           Quote(table.site), ", and a table can have only one");
    }
    table.site = target.site;
  }
  aliases_.insert_or_assign(alias, std::pair(target, open));
  return open;
}

Catalog& Workspace::CatalogOf(const File& file) const {
  for (const auto& known : catalogs_) {
    if (const auto catalog = known.lock(); catalog && &catalog->file == &file) return *catalog;
  }
  throw std::logic_error("a table has outlived its file");
}

Table& Workspace::Neighbour(const Table& table, const std::string& name) {
  Table& neighbour = TableIn(CatalogOf(table.file()), name, table.site);
  if (!neighbour.has_begun()) Join(neighbour);
  neighbour.Refresh();
  return neighbour;
}

bool Workspace::IsRowLocked(const File& file, std::string_view name) const {
  return std::ranges::any_of(aliases_, [&](const auto& alias) {
    const auto& [target, open] = alias.second;
    return &open.catalog->file == &file && SameName(target.table, name) && temp_.Hides(alias.first);
  });
}

void Workspace::DrainReaders() {
  for (const auto& known : catalogs_) {
    if (const auto catalog = known.lock()) catalog->file.DrainReaders();
  }
}

void Workspace::NoteCommitElsewhere() noexcept {
  for (const auto& known : catalogs_) {
    if (const auto catalog = known.lock()) catalog->file.NoteGrantOrCommit(true);
  }
}

void Workspace::FinalizeStatements() noexcept {
  temp_.FinalizeStatements();
  for (const auto& known : catalogs_) {
    if (const auto catalog = known.lock()) catalog->file.FinalizeStatements(false);
  }
}

bool Workspace::IsInTransaction() const {
  sqlite3* db = host_.db();
  return sqlite3_get_autocommit(db) == 0 || sqlite3_txn_state(db, nullptr) == SQLITE_TXN_WRITE;
}

void Workspace::FailIfSpoiled() const {
  if (progress != Progress::kSpoiled) return;
  Fail(Cause::kConflict, "an earlier failure has left the transaction's changes incomplete; ",
       "roll back and try again");
}

void Workspace::Enlist() {
  if (progress == Progress::kWritten || lost_changes_) {
    Fail(Cause::kInvalid, "row-locked tables cannot be used after a ",
         lost_changes_ ? "close" : "COMMIT", " that failed, until the transaction has ended");
  }
  host_.Enlist();
  FailIfSpoiled();
}

// SQLite does not expect a read to fail, so it may have no way to undo the rows that the statement
// has written to an ordinary table.
void Workspace::AfterFailedRead() noexcept {
  if (joined_.empty()) return;
  const Progress before = std::exchange(progress, Progress::kSpoiled);
  try {
    const auto is_ours = [&](const std::string& name) {
      return aliases_.contains(LowerCase(name));
    };
    if (std::ranges::all_of(running_.Targets(), is_ours)) progress = before;
  } catch (const std::bad_alloc&) {
    // It stays spoiled.
  }
}

void Workspace::Join(Table& table) {
  Enlist();
  if (table.has_begun()) return;
  for (const auto& known : catalogs_) {
    std::shared_ptr<Catalog> catalog = known.lock();
    if (!catalog || &catalog->file != &table.file()) continue;
    joined_.reserve(joined_.size() + 1);
    table.Begin();
    joined_.push_back({std::move(catalog), &table});
  }
}

void Workspace::MarkUsed() noexcept {
  for (const OpenTable& open : joined_) open.table->Use();
}

void Workspace::PrepareAtCommit(Preparation preparation) {
  if (sqlite3_get_autocommit(host_.db()) != 0) {
    Fail(Cause::kInvalid, "no SQL transaction is open, so there is no COMMIT to turn into a ",
         "prepare; run BEGIN first");
  }
  Enlist();
  preparation_ = std::move(preparation);
}

void Workspace::Acquire(File& file, const LockRequest& lock) {
  for (bool was_refused = false;;) {
    try {
      AcquireBesideFileLocks(lock);
      return file.NoteGrantOrCommit(false);
    } catch (const Error& error) {
      if (error.cause() != Cause::kInDoubt) throw;
      // Another connection may have finished it just now, so one more try is due in any case.
      if (!recover_(*this, true) && std::exchange(was_refused, true)) throw;
    }
  }
}

// Whoever holds the lock may need SQLite's locks on a file to commit. Those of the private
// connections are given up before a wait, and those of the application's are shown.
void Workspace::AcquireBesideFileLocks(const LockRequest& lock) {
  std::vector<std::string> locked = host_.WrittenFiles();
  std::vector<std::shared_ptr<Catalog>> journaled;
  for (const auto& known : catalogs_) {
    auto catalog = known.lock();
    if (catalog && !catalog->file.is_wal()) journaled.push_back(std::move(catalog));
  }
  if (locked.empty() && journaled.empty()) return host_.Acquire(lock);
  if (host_.TryAcquire(lock, 0)) return;
  for (const auto& catalog : journaled) {
    File& file = catalog->file;
    file.DrainReaders();
    if (!file.path().empty() && file.NeedsApplication()) locked.push_back(file.path());
  }
  std::list<ShownFileLock> shown;
  for (const std::string& path : locked) shown.emplace_back(host_, path);
  host_.Acquire(lock);
}

void Workspace::Stage(Change change) {
  if (staged_bytes_ + BytesOf(change) > kMaxStagedBytes) {
    Fail(Cause::kLimit, "a transaction's changes to row-locked tables can take at most ",
         kMaxStagedBytes >> 20, " MiB of memory; commit in smaller parts");
  }
  change.table->Use();
  change.number = changes_.size();
  Change& added = changes_.emplace_back(std::move(change));
  staged_bytes_ += BytesOf(added);
  try {
    added.table->staged().Add(added);
  } catch (...) {
    progress = Progress::kSpoiled;
    throw;
  }
}

void Workspace::UndoTo(std::size_t count) noexcept {
  try {
    while (changes_.size() > count && progress == Progress::kOpen) {
      const Change& last = changes_.back();
      last.table->staged().Remove(last);
      last.table->AfterUndo();
      staged_bytes_ -= BytesOf(last);
      changes_.pop_back();
    }
  } catch (...) {
    progress = Progress::kSpoiled;
  }
}

void Workspace::OnSavepoint(int level) {
  OnRelease(level);
  try {
    savepoints_.push_back({level, changes_.size()});
  } catch (...) {
    // A rollback to it would pass for one to before the first change.
    if (!changes_.empty()) progress = Progress::kSpoiled;
    throw;
  }
}

void Workspace::OnRelease(int level) noexcept {
  running_.Doubt();
  while (!savepoints_.empty() && savepoints_.back().level >= level) savepoints_.pop_back();
}

void Workspace::OnRollbackTo(int level) noexcept {
  OnRelease(level + 1);
  temp_.Doubt();
  if (progress == Progress::kWritten) progress = Progress::kSpoiled;
  const bool is_known = !savepoints_.empty() && savepoints_.back().level == level;
  UndoTo(is_known ? savepoints_.back().changes : 0);
}

void Workspace::OnEnd() noexcept {
  for (const auto& [catalog, table] : joined_) {
    for (Reader* reader : catalog->file.readers()) reader->AfterTransaction();
    table->End();
  }
  changes_.clear();
  joined_.clear();
  staged_bytes_ = 0;
  savepoints_.clear();
  preparation_.reset();
  progress = Progress::kOpen;
  running_.Doubt();
}

// After a close that failed, SQLite would commit the rest of the transaction and tell no virtual
// table. The application has asked to close, so its hooks can make way for ones that prevent that.
void Workspace::OnLostTouch() noexcept {
  lost_changes_ = !changes_.empty() || preparation_;
  OnEnd();
  if (!lost_changes_) return;
  sqlite3_commit_hook(
      host_.db(), [](void*) { return 1; }, nullptr);
  sqlite3_rollback_hook(
      host_.db(),
      [](void* self) {
        auto& workspace = *static_cast<Workspace*>(self);
        workspace.lost_changes_ = false;
        sqlite3_commit_hook(workspace.host_.db(), nullptr, nullptr);
        sqlite3_rollback_hook(workspace.host_.db(), nullptr, nullptr);
      },
      this);
}

}  // namespace lockgraph::rows
