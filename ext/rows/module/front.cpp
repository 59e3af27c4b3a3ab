#include "rows/module/front.h"

#include <algorithm>

#include "core/error.h"
#include "core/sql_tokens.h"
#include "rows/transaction/refusals.h"

namespace lockgraph::rows {
namespace {

// xUpdate's arguments are the old key, the new key, and then the columns.
constexpr std::size_t kFirstColumn = 2;

// A hidden column gives way to a stored one of its name.
std::string HiddenName(const Definition& table, std::string name) {
  while (table.FindColumn(name)) name += '_';
  return name;
}

// In a virtual table the word HIDDEN would hide the column. No affinity depends on that word.
std::string DeclaredType(std::string type) {
  for (std::size_t at = 0; (at = LowerCase(type).find("hidden")) != std::string::npos;) {
    type.insert(at + 1, "_");
  }
  return type.empty() ? "" : store::QuoteIdentifier(type);
}

}  // namespace

Front::Front(Workspace& workspace, std::string name, OpenTable open)
    : sqlite3_vtab{},
      workspace_(workspace),
      name_(std::move(name)),
      open_(std::move(open)),
      declared_(table().shared_definition()) {}

std::string Front::Declaration() const {
  std::string sql = "CREATE TABLE x(";
  for (const Column& column : declared_->columns) {
    sql += Concat(store::QuoteIdentifier(column.name), " ", DeclaredType(column.type), " COLLATE ",
                  Word(column.collation), ", ");
  }
  sql += HiddenName(*declared_, "for_update") + " HIDDEN";
  if (declared_->rowid) return sql + ")";
  return Concat(sql, ", ", HiddenName(*declared_, "lock_key"),
                " HIDDEN PRIMARY KEY) WITHOUT ROWID");
}

bool Front::HasDeclaredColumns() const {
  const Definition& now = table().definition();
  return &now == declared_.get() ||
         (now.columns == declared_->columns && now.rowid == declared_->rowid);
}

void Front::CheckColumns() {
  if (declared_ == table().shared_definition()) return;
  if (!HasDeclaredColumns()) {
    Fail(Cause::kInvalid, "the columns of ", Quote(declared_->name),
         " have changed; run DROP TABLE ", "temp.", Printable(store::QuoteIdentifier(name_)),
         " and create it again");
  }
  declared_ = table().shared_definition();
}

template <typename Body>
void Front::Run(bool locks, Body&& body) {
  for (;;) {
    if (locks) workspace_.Join(table());
    const std::size_t changes = workspace_.changes().size();
    try {
      CheckColumns();
      body();
      return workspace_.MarkUsed();
    } catch (const Redefined&) {
      workspace_.UndoTo(changes);
    } catch (...) {
      // SQLite keeps no savepoint for a statement that writes one row.
      workspace_.UndoTo(changes);
      throw;
    }
  }
}

void Front::BestIndex(sqlite3_index_info& info) {
  if (HasDeclaredColumns()) declared_ = table().shared_definition();
  const Plan plan = ChoosePlan(table(), *declared_, flag_column(), info);
  const auto known = std::ranges::find(plans_, plan);
  info.idxNum = static_cast<int>(known - plans_.begin());
  if (known == plans_.end()) plans_.push_back(plan);
}

bool Front::Update(std::span<sqlite3_value*> arguments, sqlite3_int64& rowid) {
  bool is_written = false;
  Run(true, [&] {
    table().Refresh();
    const bool inserts = arguments.size() > 1 && sqlite3_value_type(arguments[0]) == SQLITE_NULL;
    is_written = inserts ? Insert(arguments, rowid) : Change(arguments);
  });
  return is_written;
}

RowWrite::Options Front::OptionsFor(const WritingStatement* statement, bool is_only_row) const {
  const int mode = sqlite3_vtab_on_conflict(workspace_.host().db());
  return {mode, mode != SQLITE_ABORT || (statement != nullptr && statement->has_conflict_clause),
          is_only_row};
}

void Front::RefuseGenerated(std::size_t slot) const {
  Fail(Cause::kInvalid, "cannot write the generated column ", Quote(declared_->columns[slot].name),
       "; name the other columns in the statement");
}

bool Front::Insert(std::span<sqlite3_value*> arguments, sqlite3_int64& rowid) {
  const Definition& definition = table().definition();
  auto statement = workspace_.running().Writing(name_);
  if (statement && statement->operation != Operation::kInsert) statement = nullptr;
  Draft given(definition.Width());
  for (std::size_t slot = 0; slot < definition.columns.size(); ++slot) {
    const Column& column = definition.columns[slot];
    const Value value = Value::Of(arguments[kFirstColumn + slot]);
    if (!statement && value.IsNull() && column.has_default) {
      Fail(Cause::kInvalid, "in a trigger or a nested statement, a row-locked table cannot tell ",
           "NULL from the default of ", Quote(column.name), "; give that column a value");
    }
    const bool is_given = !value.IsNull() || (statement && statement->Names(column.name));
    if (is_given && column.is_generated) RefuseGenerated(slot);
    if (is_given || !column.has_default) given[slot] = value;
  }
  Draft draft = given;
  const bool gave_rowid = definition.rowid && sqlite3_value_type(arguments[1]) != SQLITE_NULL;
  if (gave_rowid && !given[*definition.rowid].value_or(Value()).IsNull()) {
    Fail(Cause::kInvalid, "the INSERT gives the rowid of ", Quote(name_), " twice; give it once");
  }
  if (gave_rowid) draft[*definition.rowid] = Value::Of(arguments[1]);

  RowWrite write(workspace_, OptionsFor(statement.get(), statement && statement->inserts_one_row));
  const Row stored = write.Insert(table(), std::move(draft));
  if (statement) RefuseWrongReturning(table(), *statement, given, gave_rowid, stored);
  write.Finish();
  rowid = stored && definition.rowid ? stored[*definition.rowid].integer
                                     : sqlite3_last_insert_rowid(workspace_.host().db());
  return static_cast<bool>(stored);
}

Row Front::FindRowToChange(sqlite3_value* key) {
  const Definition& definition = table().definition();
  const Row parts =
      definition.rowid ? Row(Values{Value::Of(key)}) : Row::Decode(Value::Of(key).bytes);
  KeyValues values;
  for (std::size_t at = 0; at < parts.size(); ++at) values.push_back(parts[at]);
  Row before = table().Find(table().LookupBy(definition.identity()), values);
  const rows::Change* staged = before ? table().staged().Find(before) : nullptr;
  if (!before || (staged != nullptr && staged->number >= changing_.first_change)) {
    RefuseChangedTwice(table());
  }
  return before;
}

bool Front::Change(std::span<sqlite3_value*> arguments) {
  const Definition& definition = table().definition();
  const auto statement = changing_.statement;
  RowWrite write(workspace_, OptionsFor(statement.get(), changing_.is_only_row));
  const Row before = FindRowToChange(arguments[0]);
  if (arguments.size() == 1) {
    write.Delete(table(), before);
    write.Finish();
    return true;
  }
  if (statement && changing_.rows == 1) RefuseSelfReadingUpdate(workspace_, *statement);
  // A trigger's text is not at hand, and so any other cursor may be a subquery of SET.
  if (!statement && changing_.rows == 1 && cursors_ > 1) {
    Fail(Cause::kInvalid, "in a trigger, an UPDATE of several rows of the row-locked table ",
         Quote(name_), " cannot read it too; do that in a statement of its own");
  }
  Draft draft = RowWrite::DraftOf(definition, before);
  SlotSet assigned = 0;
  for (std::size_t slot = 0; slot < definition.columns.size(); ++slot) {
    if (statement && !statement->Names(definition.columns[slot].name)) continue;
    if (statement && definition.IsGenerated(slot)) RefuseGenerated(slot);
    draft[slot] = Value::Of(arguments[kFirstColumn + slot]);
    assigned |= SlotBit(slot);
  }
  if (definition.rowid && Value::Of(arguments[1]) != Value::Of(arguments[0])) {
    draft[*definition.rowid] = Value::Of(arguments[1]);
    assigned |= SlotBit(*definition.rowid);
  }
  const bool is_written = static_cast<bool>(write.Update(table(), before, draft, assigned));
  write.Finish();
  changing_.rows += is_written ? 1 : 0;
  return is_written;
}

void Cursor::ChooseMode(const Plan& plan, bool for_update) {
  Workspace& workspace = front_.workspace_;
  if (!writes_) {
    auto statement = workspace.running().Writing(front_.name_);
    writes_ = statement && statement->operation != Operation::kInsert;
    if (!statement || *writes_) front_.changing_.statement = std::move(statement);
  }
  // SQLite finds all the rows of a statement before it changes the first.
  front_.changing_.first_change = workspace.changes().size();
  front_.changing_.rows = 0;
  front_.changing_.is_only_row = plan.is_unique;
  mode_ = *writes_ || for_update ? Mode::kU : Mode::kS;
}

void Cursor::Filter(int plan_number, std::span<sqlite3_value*> arguments) {
  const Plan plan = front_.plans_.at(static_cast<std::size_t>(plan_number));
  Workspace& workspace = front_.workspace_;
  const bool for_update = plan.has_flag && sqlite3_value_int(arguments.back()) != 0;
  // Where SQLite checks the flag itself, that must not cost a row.
  flag_ = for_update || !plan.has_flag;
  if (plan.has_flag) arguments = arguments.first(arguments.size() - 1);
  const bool locks = workspace.IsInTransaction();
  if (!locks && for_update) {
    Fail(Cause::kInvalid, "no SQL transaction is open, so the locks of for_update would be ",
         "released at once; run BEGIN first");
  }
  if (!locks) {
    front_.table().CheckAttached();
    if (front_.table().file().readers().size() == 1) workspace.FinishAbandonedCommits();
  }
  front_.Run(locks, [&] {
    mode_.reset();
    if (locks) ChooseMode(plan, for_update);
    searches_.Make(front_.table(), mode_ == Mode::kU ? *plan.whole : *plan.access, plan.list,
                   arguments, *this);
    scan_.Stop();
    StartNextSearch();
  });
}

void Cursor::StartNextSearch() {
  while (IsAtEnd()) {
    const Search* search = searches_.Next();
    if (search == nullptr) return;
    if (!front_.table().has_begun()) mode_.reset();
    scan_.Start(*search->access, search->key, mode_);
  }
}

void Cursor::Next() {
  scan_.Next();
  StartNextSearch();
}

bool Cursor::HasPlainValues() {
  if (!has_plain_values_) {
    has_plain_values_ = front_.workspace_.running().ComparesOnlyValues(front_.name_);
  }
  return *has_plain_values_;
}

bool Cursor::HasText(const Access& access) {
  Table& table = front_.table();
  const Access& text = table.Intern({.order = access.order,
                                     .lower = Access::Bound::kClosed,
                                     .upper = Access::Bound::kOpen,
                                     .wanted = access.wanted});
  scan_.Start(text, {Value::Text(""), Value::Blob("")}, mode_);
  return !IsAtEnd();
}

// SQLite asks for a row's key only where it is going to write the row.
void Cursor::RememberForWrite() {
  if (writes_ == true && mode_) front_.table().Remember(scan_.row());
}

void Cursor::Column(sqlite3_context* context, int column) {
  if (column < front_.flag_column()) {
    Return(context, scan_.row()[static_cast<std::size_t>(column)]);
  } else if (column == front_.flag_column()) {
    sqlite3_result_int(context, flag_ ? 1 : 0);
  } else {
    RememberForWrite();
    Return(context, Value::Blob(KeyOf(scan_.row(), front_.declared_->identity().parts).encoded()));
  }
}

std::int64_t Cursor::Rowid() {
  RememberForWrite();
  return scan_.row()[front_.declared_->identity().parts.front().slot].integer;
}

}  // namespace lockgraph::rows
