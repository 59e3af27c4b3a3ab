#pragma once

// Writes that would not give what plain SQLite gives. Each raises `invalid` with the way round, and
// docs/rows.md lists them.

#include "rows/transaction/workspace.h"

namespace lockgraph::rows {

// Where it would fire a trigger, or stay unseen by a view or a trigger that the transaction can
// use.
void RefuseUnsupportedWrite(Workspace& workspace, const Table& table, Operation operation,
                            SlotSet assigned);

// Where SQLite would enforce a foreign key on an ordinary table against the stored rows alone.
void RefuseOrdinaryNeighbour(const Workspace& workspace, const Table& table, bool changes_key);

// Raises `conflict` where the write may rest on an old row, as SQLite refuses a stale snapshot.
// Call once the row is locked.
void RefuseIfReadIsStale(Table& table);

// Where the table has ON CONFLICT clauses, one of which may apply to this violation.
void RefuseTablesConflictClause(const Table& table, const store::SqlError& violation);

[[noreturn]] void RefuseChangedTwice(const Table& table);

// Where RETURNING would show the values that were given, and others were stored.
void RefuseWrongReturning(const Table& table, const WritingStatement& insert, const Draft& given,
                          bool gave_rowid, const Row& stored);

// For the second row of an UPDATE. SQLite would let a subquery in SET see the first.
void RefuseSelfReadingUpdate(Workspace& workspace, const WritingStatement& update);

}  // namespace lockgraph::rows
