#include "rows/sql/evaluator.h"

#include <algorithm>

#include "core/error.h"
#include "core/sql_tokens.h"

namespace lockgraph::rows {
namespace {

bool KeepsType(const Value& value, const Column& column, bool is_strict) {
  if (value.IsNull()) return !column.not_null;
  if (column.affinity == Affinity::kBlob) return !is_strict;
  if (column.affinity == Affinity::kText) return value.type == SQLITE_TEXT;
  return value.type == (column.affinity == Affinity::kReal ? SQLITE_FLOAT : SQLITE_INTEGER);
}

// The first function that the table calls and that the application has defined or replaced.
std::optional<std::string> FindApplicationFunction(const Definition& table, sqlite3* application,
                                                   sqlite3* ours) {
  const auto defined = [](sqlite3* db) {
    std::vector<std::string> names;
    for (Query list(db, "PRAGMA function_list"); list.Step();) {
      if (list[1].integer == 0) names.push_back(list.Text(0));
    }
    return names;
  };
  std::string sql = table.sql;
  for (const std::string& slot : table.slots) sql += " " + slot;
  const SqlTokens tokens(sql);
  const std::vector<std::string> everywhere = defined(ours);
  for (const std::string& name : defined(application)) {
    if (std::ranges::count(everywhere, name) != 0) continue;
    for (std::size_t at = tokens.Find(0, {"("}); at < tokens.size(); ++at) {
      const bool is_call = (tokens.Is(at + 1, "(") && !tokens.Is(at - 1, "REFERENCES")) ||
                           tokens.IsAny(at, {"LIKE", "GLOB", "REGEXP"});
      if (is_call && SameName(tokens.Name(at), name)) return name;
    }
  }
  return std::nullopt;
}

}  // namespace

Evaluator::Evaluator(const Definition& definition, sqlite3* application)
    : definition_(definition),
      application_(application),
      computes_(definition.has_check || definition.slots.size() != definition.Width() ||
                std::ranges::any_of(definition.columns, &Column::is_generated)) {}

Row Evaluator::Evaluate(const Draft& draft, bool replaces) {
  if (IsStoredAsItIs(draft)) {
    Values values;
    for (const auto& value : draft) values.push_back(value.value_or(Value()));
    return Row(values);
  }
  if (!db_) Open();
  try {
    return Store(draft, replaces);
  } catch (const store::SqlError& error) {
    const std::string pragma = "PRAGMA ignore_check_constraints";
    if (error.code() != SQLITE_CONSTRAINT_CHECK || RunOnce(application_, pragma) == 0) throw;
    // A pragma takes effect as it is compiled, so it may have done so where it fails.
    const OnExit restore([&] {
      if (Try(db_.get(), "PRAGMA ignore_check_constraints = OFF")) return;
      queries_.Clear();
      db_.reset();
    });
    RunOnce(db_.get(), pragma + " = ON");
    return Store(draft, replaces);
  }
}

Row Evaluator::Store(const Draft& draft, bool replaces) {
  const auto on_table = [&](const char* kind, auto&& head) {
    return queries_.Get(db_.get(), {kind}, [&] {
      return Concat(head(), " FROM ", store::QuoteIdentifier(definition_.name));
    });
  };
  on_table("clear", [] { return "DELETE"; }).Step();
  Query insert = PrepareInsert(draft, replaces);
  for (std::size_t slot = 0; slot < draft.size(); ++slot) {
    if (const auto& value = draft[slot]; value && !definition_.IsGenerated(slot)) {
      insert.Bind(*value);
    }
  }
  insert.Step();
  Query select = on_table("select", [&] { return "SELECT " + definition_.SelectList(); });
  select.Step();
  return select.ReadRow();
}

bool Evaluator::IsStoredAsItIs(const Draft& draft) const {
  if (computes_) return false;
  for (std::size_t slot = 0; slot < draft.size(); ++slot) {
    const std::optional<Value>& value = draft[slot];
    if (!value) return false;
    if (slot == definition_.rowid
            ? value->type != SQLITE_INTEGER
            : !KeepsType(*value, definition_.columns[slot], definition_.is_strict)) {
      return false;
    }
  }
  return true;
}

void Evaluator::Open() {
  store::Database db = OpenPrivate(":memory:", SQLITE_OPEN_READWRITE, nullptr);
  if (const auto function = FindApplicationFunction(definition_, application_, db.get())) {
    Fail(Cause::kInvalid, "cannot write ", Quote(definition_.name), " under row locks: its ",
         "definition calls the application's function ", Quote(*function),
         "; use a built-in one, or write the stored table itself");
  }
  // One transaction for good, since nothing here needs a commit.
  for (const std::string& sql :
       {std::string("PRAGMA page_size = 512"), definition_.sql, std::string("BEGIN")}) {
    RunOnce(db.get(), sql);
  }
  db_ = std::move(db);
}

Query Evaluator::PrepareInsert(const Draft& draft, bool replaces) {
  SlotSet omitted = 0;
  for (std::size_t slot = 0; slot < draft.size(); ++slot)
    omitted |= draft[slot] ? 0 : SlotBit(slot);
  if ((omitted & SlotBit(SIZE_MAX)) != 0) return {db_.get(), InsertSql(draft, replaces)};
  return queries_.Get(db_.get(), {"insert", replaces ? 1U : 0U, omitted},
                      [&] { return InsertSql(draft, replaces); });
}

std::string Evaluator::InsertSql(const Draft& draft, bool replaces) const {
  std::string columns;
  std::string marks;
  for (std::size_t slot = 0; slot < draft.size(); ++slot) {
    if (!draft[slot] || definition_.IsGenerated(slot)) continue;
    columns += Concat(marks.empty() ? "" : ", ", definition_.slots[slot]);
    marks += marks.empty() ? "?" : ", ?";
  }
  return Concat("INSERT OR ", replaces ? "REPLACE" : "ABORT", " INTO ",
                store::QuoteIdentifier(definition_.name),
                marks.empty() ? " DEFAULT VALUES" : Concat("(", columns, ") VALUES (", marks, ")"));
}

}  // namespace lockgraph::rows
