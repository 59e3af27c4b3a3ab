#include "rows/transaction/refusals.h"

#include <algorithm>

#include "core/error.h"
#include "core/sql_tokens.h"

namespace lockgraph::rows {
namespace {

void RefuseIfFired(const Table& table, const Trigger& trigger, Operation operation,
                   SlotSet assigned) {
  const Definition& definition = table.definition();
  const auto is_assigned = [&](const std::string& column) {
    const auto slot = definition.FindColumn(column);
    return !slot || (assigned & SlotBit(*slot)) != 0;
  };
  if (trigger.operation != operation) return;
  if (!trigger.columns.empty() && std::ranges::none_of(trigger.columns, is_assigned)) return;
  Fail(Cause::kInvalid, "this write to ", Quote(definition.name), " would fire the trigger ",
       Quote(trigger.name), ", which cannot run under row locks; do its work in the transaction, ",
       "or write the stored table under lock_config('isolation', 'read-committed')");
}

}  // namespace

void RefuseUnsupportedWrite(Workspace& workspace, const Table& table, Operation operation,
                            SlotSet assigned) {
  const Definition& definition = table.definition();
  sqlite3* db = workspace.host().db();
  if (sqlite3_db_readonly(db, table.file().schema().c_str()) == 1) {
    throw store::SqlError(SQLITE_READONLY, sqlite3_errstr(SQLITE_READONLY));
  }
  for (const Trigger& trigger : definition.triggers) {
    RefuseIfFired(table, trigger, operation, assigned);
  }
  for (const auto& [on, trigger] : workspace.temp().triggers()) {
    if (SameName(on, definition.name)) RefuseIfFired(table, trigger, operation, assigned);
  }
  // In autocommit, the change is stored before another statement runs.
  if (sqlite3_get_autocommit(db) != 0) return;
  for (const Dependent& dependent : definition.dependents) {
    if (workspace.temp().Hides(dependent.reached_by)) continue;
    Fail(Cause::kInvalid, "the stored ", dependent.is_view ? "view " : "trigger ",
         Quote(dependent.name), " would not see this transaction's changes to ",
         Quote(definition.name), "; hide ", Quote(dependent.reached_by),
         " behind a TEMP view or a row-locked table of the same name");
  }
}

void RefuseOrdinaryNeighbour(const Workspace& workspace, const Table& table, bool changes_key) {
  if (sqlite3_get_autocommit(workspace.host().db()) != 0) return;
  const Definition& definition = table.definition();
  const auto expect_row_locked = [&](const std::string& neighbour) {
    if (workspace.IsRowLocked(table.file(), neighbour)) return;
    Fail(Cause::kInvalid, "a foreign key joins ", Quote(definition.name), " and ", Quote(neighbour),
         ", which would not see this transaction's changes; create a row-locked table for ",
         Quote(neighbour), " too");
  };
  for (const ForeignKey& key : definition.to_parents) expect_row_locked(key.parent);
  if (!changes_key) return;
  for (const ForeignKey& key : definition.from_children) expect_row_locked(key.child);
}

void RefuseIfReadIsStale(Table& table) {
  for (const Reader* reader : table.file().readers()) {
    const std::optional<std::int64_t> seen = reader->UnlockedVersion(table);
    if (!seen || table.file().DataVersion().value_or(*seen) == *seen) continue;
    Fail(Cause::kConflict, "a SELECT on ", Quote(table.definition().name),
         " that holds no locks is still open, and another connection has committed since it ",
         "began; roll back, and run BEGIN before the SELECT");
  }
}

void RefuseTablesConflictClause(const Table& table, const store::SqlError& violation) {
  if (!table.definition().has_conflict_clause || violation.code() == SQLITE_CONSTRAINT_CHECK)
    return;
  Fail(Cause::kInvalid, Printable(violation.what()), ", and the ON CONFLICT clauses of ",
       Quote(table.definition().name), " do not apply under row locks; say it in the statement, ",
       "as in INSERT OR REPLACE");
}

void RefuseChangedTwice(const Table& table) {
  Fail(Cause::kInvalid, "the statement reaches a row of ", Quote(table.definition().name),
       " that it has already changed, by a join, a REPLACE or a foreign key's action; ",
       "write those rows one statement at a time");
}

void RefuseWrongReturning(const Table& table, const WritingStatement& insert, const Draft& given,
                          bool gave_rowid, const Row& stored) {
  if (insert.returning.empty()) return;
  const Definition& definition = table.definition();
  const auto returns = [&](std::string_view name) { return HasName(insert.returning, name); };
  bool is_wrong = !stored || returns("FROM") || returns("last_insert_rowid") ||
                  (!gave_rowid && (returns("rowid") || returns("_rowid_") || returns("oid")));
  for (std::size_t slot = 0; !is_wrong && slot < definition.columns.size(); ++slot) {
    is_wrong = (returns("*") || returns(definition.columns[slot].name)) &&
               given[slot].value_or(Value()) != stored[slot];
  }
  if (!is_wrong) return;
  Fail(Cause::kInvalid, "RETURNING can show only the values given to the row-locked table ",
       Quote(insert.target), ", and not those stored; use last_insert_rowid(), or a SELECT");
}

void RefuseSelfReadingUpdate(Workspace& workspace, const WritingStatement& update) {
  for (const std::string& name : update.set_reads) {
    if (!SameName(name, update.target) && !workspace.temp().HasView(name)) continue;
    Fail(Cause::kInvalid, "an UPDATE of several rows of the row-locked table ",
         Quote(update.target), " cannot read ", Quote(name),
         " in a subquery of SET; move the subquery to UPDATE ... FROM");
  }
}

}  // namespace lockgraph::rows
