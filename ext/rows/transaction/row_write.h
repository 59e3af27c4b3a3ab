#pragma once

// One row of an INSERT, UPDATE or DELETE, with all that follows from it: it takes the locks, checks
// the constraints, resolves conflicts, runs the foreign keys' actions, and stages the changes.
//
// After an error, the caller undoes what has been staged.

#include <optional>
#include <utility>
#include <vector>

#include "rows/transaction/foreign_keys.h"

namespace lockgraph::rows {

// Whether the two differ at all in these parts. No row differs from every row.
bool Differs(const Row& before, const Row& after, KeyParts parts);

// Whether a change can leave a child without its parent, seen from the child and from the parent.
bool MayChangeChildKey(const Definition& table, const ForeignKey& key, const Row& before,
                       const Row& after, SlotSet assigned);
bool ChangesUniqueKey(const Definition& table, const Row& before, const Row& after);

// A constraint that OR FAIL and OR ROLLBACK apply to.
struct ResolvableError : store::SqlError {
  explicit ResolvableError(const store::SqlError& error) : store::SqlError(error) {}
};

class RowWrite {
 public:
  struct Options {
    // As from sqlite3_vtab_on_conflict().
    int on_conflict = SQLITE_ABORT;
    // Whether the statement says so itself, which overrides the table's ON CONFLICT.
    bool names_conflict_mode = false;
    bool is_only_row = false;
  };

  RowWrite(Workspace& workspace, Options options);

  // These return the new row, or none under OR IGNORE. `assigned` is what SET names.
  Row Insert(Table& table, Draft draft);
  Row Update(Table& table, const Row& before, const Draft& draft, SlotSet assigned);
  void Delete(Table& table, const Row& before);
  // Checks the immediate foreign keys.
  void Finish();

  static Draft DraftOf(const Definition& definition, const Row& row);

 private:
  struct KeyToCheck {
    Link link;
    // A new child, or a parent whose key has gone.
    Row row;
    bool is_parents;
  };

  std::int64_t ChooseRowid(Table& table);
  Row Write(Table& table, const Row& before, const Draft& draft, SlotSet assigned);
  void LockEntries(Table& table, const Row& row, const Row& other);
  void ResolveClashes(Table& table, const Row& before, const Row& after);
  void Stage(Table& table, const Row& before, const Row& after, SlotSet assigned);
  void RunAction(const Link& link, const Row& before, const Row& after);
  [[nodiscard]] bool DefersAllKeys() const;

  Workspace& workspace_;
  Options options_;
  bool checks_keys_ = false;
  // How many actions deep it is.
  int depth_ = 0;
  std::vector<KeyToCheck> keys_to_check_;
};

}  // namespace lockgraph::rows
