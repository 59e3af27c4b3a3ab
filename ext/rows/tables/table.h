#pragma once

// One stored table as one connection sees it: its rows, under the transaction's own changes.

#include <memory>
#include <optional>
#include <set>
#include <string>

#include "rows/sql/evaluator.h"
#include "rows/tables/file.h"
#include "rows/tables/staged.h"
#include "rows/tables/table_locks.h"

namespace lockgraph::rows {

// The shape of a search. Its key has a value for each equal part, and then for each bound.
struct Access {
  enum class Bound : std::uint8_t { kNone, kOpen, kClosed };

  // It tells all rows apart.
  std::vector<KeyPart> order;
  // How many of its first parts are given.
  std::size_t equal = 0;
  // On the next part.
  Bound lower = Bound::kNone;
  Bound upper = Bound::kNone;
  SlotSet wanted = kAllSlots;
  // In place of the above, for a unique index that is partial or on an expression.
  std::string condition;

  auto operator<=>(const Access&) const = default;  // NOLINT(modernize-use-nullptr)
};

// Raised where a table's new definition was taken up before the transaction had used the old one.
// The operation is to be undone and run again.
struct Redefined {};

class Table {
 public:
  // `acquire` takes a lock, waiting if it must.
  Table(File& file, std::string name, std::function<void(const LockRequest&)> acquire);
  Table(const Table&) = delete;
  Table& operator=(const Table&) = delete;

  [[nodiscard]] File& file() const { return file_; }
  [[nodiscard]] const Definition& definition() const { return *definition_; }
  [[nodiscard]] const std::shared_ptr<const Definition>& shared_definition() const {
    return definition_;
  }
  TableLocks& locks() { return locks_; }
  StagedRows& staged() { return *staged_; }
  Evaluator& evaluator() { return *evaluator_; }

  // Where its locks are. A table that only foreign keys lead to has its neighbour's.
  std::string site;

  void CheckAttached() const;

  // The course of a transaction in it. From Use() on, a new definition is a conflict.
  [[nodiscard]] bool has_begun() const { return has_begun_; }
  void Begin();
  void Use() { is_used_ = true; }
  void End() noexcept;
  void AfterUndo() noexcept { top_.reset(); }

  // Takes up the stored definition, unless the transaction has done so. May raise Redefined.
  void Refresh();
  // File::BeginRead(), and the same check.
  Query BeginRead(const Route& route);

  // The result lasts as long as the table.
  const Access& Intern(Access access) { return *accesses_.insert(std::move(access)).first; }
  // For whole rows by all of an index's values.
  [[nodiscard]] const Access& LookupBy(const Index& index) const;
  // The stored rows, unmerged. Needs BeginRead(), and the key must last.
  Query Select(const Route& route, const Access& access, const KeyValues& key);

  // The rest take no lock. These two give the row as the transaction has it, or none.
  Row Find(const Access& unique, const KeyValues& key);
  Row FindByIdentity(const Row& row);
  // Keeps a whole stored row as it was first read, so that COMMIT can tell if it has changed since.
  void Remember(const Row& stored);
  // What SQLite would give the next row.
  std::int64_t NextRowid();
  // Whether NextRowid() can overlook a row that was committed below those deleted here.
  [[nodiscard]] bool may_miss_rowids() const { return top_.has_value(); }

 private:
  struct ByIdentity {
    using is_transparent = void;

    KeyParts parts;

    bool operator()(const Row& left, const Row& right) const {
      return CompareRows(left, right, parts) < 0;
    }
  };
  // The greatest stored rowid, and the greatest that the transaction has left in place.
  struct Top {
    std::int64_t stored;
    std::int64_t kept;
  };

  void Adopt(Definition definition);
  [[nodiscard]] std::string SelectSql(const Route& route, const Access& access) const;
  std::optional<std::int64_t> GreatestStoredRowid(const Route& route);

  File& file_;
  std::string name_;
  TableLocks locks_;
  std::shared_ptr<const Definition> definition_;
  std::optional<StagedRows> staged_;
  std::optional<Evaluator> evaluator_;
  std::set<Access> accesses_;
  std::vector<const Access*> lookups_;
  std::set<Row, ByIdentity> remembered_;
  std::optional<Top> top_;
  std::int64_t schema_version_ = -1;
  // The space and the site that the names of its locks were made for.
  std::optional<std::pair<std::string, std::string>> named_for_;
  bool has_begun_ = false;
  bool is_fresh_ = false;
  bool is_used_ = false;
  bool saw_uncommitted_schema_ = false;
};

}  // namespace lockgraph::rows
