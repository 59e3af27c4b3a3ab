#include "rows/transaction/row_write.h"

#include <algorithm>

#include "core/error.h"
#include "rows/sql/affinity.h"
#include "rows/tables/lock_names.h"
#include "rows/transaction/refusals.h"

namespace lockgraph::rows {
namespace {

// SQLite's own limit.
constexpr int kMaxActionDepth = 1000;

using Action = ForeignKey::Action;

// Those that a conflict clause applies to.
bool IsResolvable(const store::SqlError& error) {
  return (error.code() & 0xff) == SQLITE_CONSTRAINT && error.code() != SQLITE_CONSTRAINT_DATATYPE &&
         error.code() != SQLITE_CONSTRAINT_FOREIGNKEY;
}

[[noreturn]] void FailUnique(const Definition& table, const Index& index) {
  std::string what;
  for (std::size_t part = 0; part < index.terms.size() && !index.has_expression; ++part) {
    const auto slot = std::ranges::find(table.slots, index.terms[part]) - table.slots.begin();
    const bool is_column = slot < std::ssize(table.columns);
    what += Concat(part == 0 ? "" : ", ", table.name, ".",
                   is_column ? table.columns[static_cast<std::size_t>(slot)].name : "rowid");
  }
  if (index.has_expression) what = Concat("index '", index.name, "'");
  int code = index.is_primary ? SQLITE_CONSTRAINT_PRIMARYKEY : SQLITE_CONSTRAINT_UNIQUE;
  if (&index == &table.identity() && !index.is_primary) code = SQLITE_CONSTRAINT_ROWID;
  throw store::SqlError(code, "UNIQUE constraint failed: " + what);
}

KeyValues ValuesOf(const Row& row, KeyParts parts) {
  KeyValues values;
  for (const KeyPart& part : parts) values.push_back(row[part.slot]);
  return values;
}

}  // namespace

bool Differs(const Row& before, const Row& after, KeyParts parts) {
  return !before || !after || std::ranges::any_of(parts, [&](const KeyPart& part) {
    return before[part.slot] != after[part.slot];
  });
}

bool MayChangeChildKey(const Definition& table, const ForeignKey& key, const Row& before,
                       const Row& after, SlotSet assigned) {
  return Differs(before, after, table.identity().parts) ||
         std::ranges::any_of(key.child_columns, [&](const std::string& column) {
           const std::size_t slot = table.FindColumn(column).value_or(0);
           return (assigned & SlotBit(slot)) != 0 || before[slot] != after[slot];
         });
}

bool ChangesUniqueKey(const Definition& table, const Row& before, const Row& after) {
  return std::ranges::any_of(table.indexes, [&](const Index& index) {
    return index.is_unique && Differs(before, after, index.parts);
  });
}

RowWrite::RowWrite(Workspace& workspace, Options options)
    : workspace_(workspace), options_(options) {
  int is_on = 0;
  sqlite3_db_config(workspace.host().db(), SQLITE_DBCONFIG_ENABLE_FKEY, -1, &is_on);
  checks_keys_ = is_on != 0;
  workspace.host().HearOfClose();
  workspace.temp().Refresh();
}

Draft RowWrite::DraftOf(const Definition& definition, const Row& row) {
  Draft draft;
  for (std::size_t slot = 0; slot < definition.Width(); ++slot) draft.emplace_back(row[slot]);
  return draft;
}

// Passes over those that other transactions have taken and not yet committed.
std::int64_t RowWrite::ChooseRowid(Table& table) {
  const Definition& definition = table.definition();
  table.locks().LockTable(Mode::kIX);
  for (std::int64_t rowid = table.NextRowid();;) {
    const KeyValues key = {Value::Integer(rowid)};
    const bool was_safe = table.locks().Covers(Mode::kX);
    if (table.locks().TryKey(KeyName(definition, definition.identity(), key))) {
      // It may have been committed, and with AUTOINCREMENT even deleted, before the lock was got.
      const std::int64_t least = was_safe ? rowid : table.NextRowid();
      const bool is_taken = least <= rowid && table.may_miss_rowids() &&
                            table.Find(table.LookupBy(definition.identity()), key);
      if (least <= rowid && (!is_taken || rowid == INT64_MAX)) return rowid;
      rowid = is_taken ? rowid + 1 : least;
    } else if (rowid == INT64_MAX) {
      return rowid;
    } else {
      ++rowid;
    }
  }
}

Row RowWrite::Insert(Table& table, Draft draft) {
  const Definition& definition = table.definition();
  RefuseUnsupportedWrite(workspace_, table, Operation::kInsert, kAllSlots);
  if (!definition.rowid) return Write(table, {}, draft, kAllSlots);
  std::optional<Value>& rowid = draft[*definition.rowid];
  if (!rowid || rowid->IsNull()) rowid = Value::Integer(ChooseRowid(table));
  Row inserted = Write(table, {}, draft, kAllSlots);
  if (!inserted && definition.has_autoincrement && rowid) {
    // SQLite counts an ignored row's key as used.
    const Route route = table.file().Latest();
    Converter converter;
    const Value used =
        converter.Convert(*rowid, Affinity::kInteger, table.file().queries(route), route.db);
    const std::int64_t number = used.type == SQLITE_FLOAT ? std::int64_t(used.real) : used.integer;
    workspace_.Stage({.table = &table, .sequence = number});
  }
  return inserted;
}

Row RowWrite::Update(Table& table, const Row& before, const Draft& draft, SlotSet assigned) {
  RefuseUnsupportedWrite(workspace_, table, Operation::kUpdate, assigned);
  if (const auto slot = table.definition().rowid) {
    if (const auto& rowid = draft[*slot]; !rowid || rowid->IsNull()) {
      throw store::SqlError(SQLITE_MISMATCH, sqlite3_errstr(SQLITE_MISMATCH));
    }
  }
  return Write(table, before, draft, assigned);
}

void RowWrite::Delete(Table& table, const Row& before) {
  RefuseUnsupportedWrite(workspace_, table, Operation::kDelete, kAllSlots);
  LockEntries(table, before, {});
  Stage(table, before, {}, kAllSlots);
}

Row RowWrite::Write(Table& table, const Row& before, const Draft& draft, SlotSet assigned) {
  const int on_conflict = depth_ == 0 ? options_.on_conflict : SQLITE_ABORT;
  Row after;
  try {
    after = table.evaluator().Evaluate(draft, on_conflict == SQLITE_REPLACE);
    if (before) LockEntries(table, before, after);
    LockEntries(table, after, before);
    ResolveClashes(table, before, after);
  } catch (const store::SqlError& error) {
    if (depth_ != 0 || !IsResolvable(error)) throw;
    if (!options_.names_conflict_mode) RefuseTablesConflictClause(table, error);
    if (on_conflict == SQLITE_IGNORE) return {};
    throw ResolvableError(error);
  }
  Stage(table, before, after, assigned);
  return after;
}

// Locks the row, and each of its index entries that `other` does not have. An entry takes X on a
// unique value, and else IX on each run of leading values, which keeps out those who search by
// them.
void RowWrite::LockEntries(Table& table, const Row& row, const Row& other) {
  const Definition& definition = table.definition();
  TableLocks& locks = table.locks();
  if (locks.Covers(Mode::kX)) return;
  const bool moves = Differs(row, other, definition.identity().parts) ||
                     Differs(row, other, definition.indexes[definition.primary].parts);
  locks.LockKey(RowName(definition, row), Mode::kX);
  for (const Index& index : definition.indexes) {
    if (!moves && !Differs(row, other, index.parts)) continue;
    const std::size_t size = index.parts.size();
    const bool is_unique = index.is_unique && !HasNull(row, index.parts);
    if (is_unique) locks.LockKey(KeyName(definition, index, row, size), Mode::kX);
    for (std::size_t count = is_unique ? size - 1 : size; index.IsPlain() && count > 0; --count) {
      locks.LockKey(KeyName(definition, index, row, count), Mode::kIX);
    }
  }
}

void RowWrite::ResolveClashes(Table& table, const Row& before, const Row& after) {
  const Definition& definition = table.definition();
  boost::container::small_vector<const Index*, 4> unique;
  for (const Index& index : definition.indexes) {
    if (index.is_unique && !HasNull(after, index.parts) &&
        (!before || CompareRows(before, after, index.parts) != 0)) {
      unique.push_back(&index);
    }
  }
  std::ranges::sort(unique, {}, &Index::rank);
  const std::size_t first_change = workspace_.changes().size();
  const auto find_clash = [&](const Index& index) {
    return table.Find(table.LookupBy(index), ValuesOf(after, index.parts));
  };
  std::size_t replaced = 0;
  for (const Index* index : unique) {
    const Row clash = find_clash(*index);
    if (!clash) continue;
    if (depth_ != 0 || options_.on_conflict != SQLITE_REPLACE) FailUnique(definition, *index);
    table.locks().LockKey(RowName(definition, clash), Mode::kX);
    // Its other columns may have changed before it was locked.
    if (const Row locked = table.FindByIdentity(clash)) Delete(table, locked);
    ++replaced;
  }
  if (workspace_.changes().size() == first_change + replaced) return;
  // The actions of the replaced rows' foreign keys have changed more.
  if (before && table.FindByIdentity(before).encoded() != before.encoded())
    RefuseChangedTwice(table);
  for (const Index* index : unique) {
    if (find_clash(*index)) FailUnique(definition, *index);
  }
}

void RowWrite::Stage(Table& table, const Row& before, const Row& after, SlotSet assigned) {
  const Definition& definition = table.definition();
  if (before) RefuseIfReadIsStale(table);
  if (checks_keys_) {
    RefuseOrdinaryNeighbour(workspace_, table, ChangesUniqueKey(definition, before, after));
  }
  const bool inserts = !before && definition.rowid;
  workspace_.Stage({.table = &table,
                    .before = before,
                    .after = after,
                    .sequence = inserts ? after[*definition.rowid].integer : 0,
                    .checks_keys = checks_keys_});
  if (!checks_keys_) return;
  for (const ForeignKey& key : definition.to_parents) {
    if (!after || !MayChangeChildKey(definition, key, before, after, assigned)) continue;
    Link link(workspace_, table, key);
    keys_to_check_.push_back({std::move(link), after, false});
  }
  for (const ForeignKey& key : definition.from_children) {
    if (!before || !ChangesUniqueKey(definition, before, after)) break;
    const Link link(workspace_, table, key);
    const KeyParts parts = link.parent_parts();
    if (HasNull(before, parts) || (after && CompareRows(before, after, parts) == 0)) continue;
    RunAction(link, before, after);
    keys_to_check_.push_back({link, before, true});
  }
}

void RowWrite::RunAction(const Link& link, const Row& before, const Row& after) {
  const Action action = after ? link.key().on_update : link.key().on_delete;
  if (action == Action::kNone) return;
  const Row values = KeyOf(before, link.parent_parts());
  if (action == Action::kRestrict) {
    if (link.FindChildren(values, Mode::kS, 1).empty() || DefersAllKeys()) return;
    throw store::SqlError(SQLITE_CONSTRAINT_TRIGGER, "FOREIGN KEY constraint failed");
  }
  const std::vector<Row> children = link.FindChildren(values, Mode::kU, SIZE_MAX);
  if (!children.empty() && depth_ == kMaxActionDepth) {
    throw store::SqlError(SQLITE_ERROR, "too many levels of trigger recursion");
  }
  ++depth_;
  const OnExit leave([&] { --depth_; });
  Table& table = link.child();
  for (const Row& found : children) {
    // An earlier action may have changed it.
    const Row child = table.FindByIdentity(found);
    if (!child) continue;
    if (action == Action::kCascade && !after) {
      Delete(table, child);
      continue;
    }
    Draft draft = DraftOf(table.definition(), child);
    SlotSet assigned = 0;
    for (std::size_t at = 0; at < link.child_parts().size(); ++at) {
      const std::size_t slot = link.child_parts()[at].slot;
      draft[slot] = action == Action::kCascade ? after[link.parent_parts()[at].slot] : Value();
      if (action == Action::kSetDefault) draft[slot].reset();
      assigned |= SlotBit(slot);
    }
    Update(table, child, draft, assigned);
  }
}

bool RowWrite::DefersAllKeys() const {
  return RunOnce(workspace_.host().db(), "PRAGMA defer_foreign_keys") != 0;
}

// A deferred key takes its locks here too. COMMIT checks every key again, in the stored tables.
void RowWrite::Finish() {
  for (const auto& [link, row, is_parents] : keys_to_check_) {
    // An action may have changed a child again, or deleted it.
    const Row now = is_parents ? row : link.child().FindByIdentity(row);
    const KeyParts parts = is_parents ? link.parent_parts() : link.child_parts();
    if (!now || HasNull(now, parts)) continue;
    const Row values = KeyOf(now, parts);
    if (link.HasParent(values)) continue;
    if (is_parents && link.FindChildren(values, Mode::kS, 1).empty()) continue;
    if (link.key().is_deferred || DefersAllKeys()) continue;
    const bool may_mend = !options_.is_only_row && (is_parents || &link.child() == &link.parent() ||
                                                    options_.on_conflict == SQLITE_REPLACE);
    FailForeignKey(may_mend ? "; a row-locked table checks after each row, and PRAGMA "
                              "defer_foreign_keys = ON puts that off until COMMIT"
                            : "");
  }
}

}  // namespace lockgraph::rows
