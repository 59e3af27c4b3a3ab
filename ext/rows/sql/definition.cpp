#include "rows/sql/definition.h"

#include <algorithm>
#include <array>
#include <functional>

#include "core/error.h"
#include "core/sql_tokens.h"
#include "rows/sql/query.h"

namespace lockgraph::rows {
namespace {

using store::QuoteIdentifier;

constexpr auto kCollationWords = std::to_array<std::string_view>({"BINARY", "NOCASE", "RTRIM"});
constexpr auto kActionWords = std::to_array<std::string_view>(
    {"NO ACTION", "RESTRICT", "SET NULL", "SET DEFAULT", "CASCADE"});

Affinity AffinityOfType(std::string_view declared) {
  const std::string type = LowerCase(declared);
  const auto has = [&](std::string_view part) { return type.find(part) != std::string::npos; };
  if (has("int")) return Affinity::kInteger;
  if (has("char") || has("clob") || has("text")) return Affinity::kText;
  if (has("blob") || type.empty()) return Affinity::kBlob;
  return has("real") || has("floa") || has("doub") ? Affinity::kReal : Affinity::kNumeric;
}

// For each REFERENCES in a table's SQL. No pragma tells.
std::vector<bool> FindDeferred(const SqlTokens& tokens) {
  std::vector<bool> deferred;
  for (std::size_t at = 1; at < tokens.size(); ++at) {
    if (tokens.Is(at, "REFERENCES")) deferred.push_back(false);
    if (tokens.Is(at, "DEFERRABLE") && !deferred.empty()) {
      deferred.back() = !tokens.Is(at - 1, "NOT") && tokens.Is(at + 1, "INITIALLY") &&
                        tokens.Is(at + 2, "DEFERRED");
    }
  }
  return deferred;
}

class DefinitionReader {
 public:
  DefinitionReader(sqlite3* db, const std::string& schema, const std::string& table)
      : db_(db), schema_(schema), made_{table} {}

  Definition Run() {
    ReadTable();
    ReadColumns();
    ReadIndexes();
    ReadForeignKeys();
    Query triggers = Select("type = 'trigger' AND tbl_name = ? COLLATE NOCASE", made_.name);
    while (triggers.Step()) {
      made_.triggers.push_back(ParseTrigger(triggers.Text(0), triggers.Text(1)));
      made_.source += triggers.Text(1);
    }
    made_.dependents = FindDependents(db_, schema_, made_.name);
    for (const Dependent& dependent : made_.dependents) made_.source += dependent.name;
    made_.layout = {made_.name, {}, made_.identity().parts};
    for (std::size_t slot = 0; slot < made_.Width(); ++slot) {
      made_.layout.slots.push_back(made_.IsGenerated(slot) ? "" : made_.slots[slot]);
    }
    return std::move(made_);
  }

 private:
  template <typename... Parts>
  [[noreturn]] void Refuse(const Parts&... why) const {
    Fail(Cause::kInvalid, "cannot lock the rows of ", Quote(made_.name), ": ", why...);
  }

  [[nodiscard]] Query Select(std::string_view condition, const std::string& name) const {
    Query query(db_, Concat("SELECT name, sql, rootpage FROM ", QuoteIdentifier(schema_),
                            ".sqlite_schema WHERE ", condition));
    query.Bind(Value::Text(name));
    return query;
  }

  [[nodiscard]] Query Pragma(std::string_view pragma, std::string_view name) const {
    return {db_, Concat("PRAGMA ", QuoteIdentifier(schema_), ".", pragma, "(",
                        QuoteIdentifier(name), ")")};
  }

  [[nodiscard]] Collation ExpectCollation(std::string_view name) const {
    if (const auto collation = ParseCollation(name)) return *collation;
    Refuse("it uses the application's collation ", Quote(name),
           "; use BINARY, NOCASE or RTRIM, or lock names with lock_acquire_xact()");
  }

  void ReadTable() {
    const std::string asked = made_.name;
    Query table = Select("type = 'table' AND name = ? COLLATE NOCASE", asked);
    if (!table.Step()) Refuse("there is no such table in its database");
    made_.name = table.Text(0);
    made_.source = made_.sql = table.Text(1);
    if (table[2].integer == 0 || LowerCase(made_.name).starts_with("sqlite_")) {
      Refuse("it is not an ordinary table");
    }
    Query listed = Pragma("table_list", made_.name);
    if (!listed.Step()) Refuse("there is no such table in its database");
    has_rowid_ = listed[4].integer == 0;
    made_.is_strict = listed[5].integer != 0;
    const SqlTokens tokens(made_.sql);
    made_.has_autoincrement = tokens.Count("AUTOINCREMENT") != 0;
    made_.has_check = tokens.Count("CHECK") != 0;
    for (std::size_t at = 0; at < tokens.size(); ++at) {
      made_.has_conflict_clause |=
          tokens.Is(at, "ON") && tokens.Is(at + 1, "CONFLICT") && !tokens.Is(at + 2, "ABORT");
    }
  }

  void ReadColumns() {
    for (Query info = Pragma("table_xinfo", made_.name); info.Step();) {
      Column column = {info.Text(1), info.Text(2)};
      const char* collation = nullptr;
      if (sqlite3_table_column_metadata(db_, schema_.c_str(), made_.name.c_str(),
                                        column.name.c_str(), nullptr, &collation, nullptr, nullptr,
                                        nullptr) != SQLITE_OK) {
        RaiseLastError(db_);
      }
      column.collation = ExpectCollation(collation);
      if (made_.is_strict && SameName(column.type, "ANY")) column.type.clear();
      column.affinity = AffinityOfType(column.type);
      column.not_null = info[3].integer != 0;
      column.has_default = !info[4].IsNull() && !SameName(info[4].bytes, "NULL");
      column.is_generated = info[6].integer != 0;
      if (info[5].integer != 0) key_column_ = made_.columns.size();
      made_.slots.push_back(QuoteIdentifier(column.name));
      made_.columns.push_back(std::move(column));
    }
  }

  // `alias` is the INTEGER PRIMARY KEY.
  void AddRowid(std::optional<std::size_t> alias) {
    const std::size_t slot = alias.value_or(made_.columns.size());
    made_.rowid = slot;
    for (const char* name : {"rowid", "_rowid_", "oid"}) {
      if (slot == made_.slots.size() && !made_.FindColumn(name)) made_.slots.emplace_back(name);
    }
    if (slot == made_.slots.size()) Refuse("its columns hide all three names of its rowid");
    made_.indexes.push_back({.name = "rowid",
                             .parts = {{slot}},
                             .terms = {made_.slots[slot]},
                             .labels = {"rowid"},
                             .is_unique = true,
                             .is_primary = alias.has_value(),
                             .rank = -1});
  }

  void ReadIndexes() {
    std::vector<Index> indexes;
    for (Query list = Pragma("index_list", made_.name); list.Step();) {
      indexes.push_back({.name = list.Text(1),
                         .is_unique = list[2].integer != 0,
                         .is_primary = list[3].bytes == "pk",
                         .rank = list[0].integer});
    }
    std::stable_partition(indexes.begin(), indexes.end(), std::mem_fn(&Index::is_primary));
    const bool has_key_index = !indexes.empty() && indexes.front().is_primary;
    if (has_rowid_) AddRowid(has_key_index ? std::nullopt : key_column_);
    if (has_key_index) made_.primary = made_.indexes.size();
    for (Index& index : indexes) {
      if (ReadParts(index)) made_.indexes.push_back(std::move(index));
    }
    const std::vector<KeyPart>& identity = made_.identity().parts;
    for (Index& index : made_.indexes) {
      index.order = index.parts;
      if (&index == &made_.identity()) continue;
      index.order.insert(index.order.end(), identity.begin(), identity.end());
    }
  }

  // A column may be named `desc`, and only SQLite's grammar tells that from the keyword.
  [[nodiscard]] bool EndsInDirection(const SqlTokens& tokens, SqlTokens::Range term) const {
    if (!tokens.IsAny(term.end - 1, {"ASC", "DESC"})) return false;
    if (!made_.FindColumn(tokens.Name(term.end - 1))) return true;
    try {
      const Query whole(db_, Concat("SELECT (", tokens.Text(term), ") FROM ",
                                    QuoteIdentifier(schema_), ".", QuoteIdentifier(made_.name)));
      return false;
    } catch (const store::SqlError& error) {
      if (error.code() != SQLITE_ERROR) throw;
      return true;
    }
  }

  // Returns false for an index that neither serves a search nor constrains a row.
  bool ReadParts(Index& index) {
    Query stored = Select("type = 'index' AND name = ?", index.name);
    const std::string sql = stored.Step() ? stored.Text(1) : "";
    made_.source += sql;
    const SqlTokens tokens(sql);
    const std::size_t bracket = tokens.Find(0, {"("});
    const std::vector<SqlTokens::Range> terms = tokens.Split(tokens.Inside(bracket));
    index.where = tokens.Text({tokens.Find(bracket, {"WHERE"}) + 1, tokens.size()});

    for (Query info = Pragma("index_xinfo", index.name); info.Step() && info[5].integer != 0;) {
      const auto slot = static_cast<std::size_t>(info[1].integer);
      if (info[1].integer >= 0) {
        index.terms.push_back(made_.slots.at(slot));
        index.labels.push_back(LowerCase(info[2].bytes));
      } else {
        SqlTokens::Range term = terms.at(index.parts.size());
        if (EndsInDirection(tokens, term)) --term.end;
        index.terms.push_back(Concat("(", tokens.Text(term), ")"));
        index.has_expression = true;
      }
      index.parts.push_back({slot, ExpectCollation(info[4].bytes), info[3].integer != 0});
    }
    if (index.IsPlain() || !index.is_unique) return index.IsPlain();
    index.labels = {LowerCase(index.name)};
    for (std::size_t part = 0; part < index.parts.size(); ++part) {
      index.parts[part].slot = made_.slots.size();
      made_.slots.push_back(index.where.empty() ? index.terms[part]
                                                : Concat("CASE WHEN ", index.where, " THEN ",
                                                         index.terms[part], " END"));
    }
    return true;
  }

  // The last declared comes first.
  [[nodiscard]] std::vector<ForeignKey> KeysOf(const std::string& table,
                                               const std::string& sql) const {
    std::vector<bool> deferred = FindDeferred(SqlTokens(sql));
    std::reverse(deferred.begin(), deferred.end());
    const auto action = [](const Value& word) {
      return ParseWord<ForeignKey::Action>(word.bytes, kActionWords).value();
    };
    std::vector<ForeignKey> keys;
    for (Query list = Pragma("foreign_key_list", table); list.Step();) {
      if (list[1].integer == 0) {
        keys.push_back({.child = table,
                        .parent = list.Text(2),
                        .on_update = action(list[5]),
                        .on_delete = action(list[6]),
                        .is_deferred = deferred.at(keys.size())});
      }
      keys.back().child_columns.push_back(list.Text(3));
      if (!list[4].IsNull()) keys.back().parent_columns.push_back(list.Text(4));
    }
    return keys;
  }

  void ReadForeignKeys() {
    made_.to_parents = KeysOf(made_.name, made_.sql);
    // A quote in the name is doubled in the SQL.
    const std::string mention = LowerCase(made_.name.substr(0, made_.name.find_first_of("'\"`")));
    Query tables = Select(
        "type = 'table' AND instr(lower(sql), 'references') AND instr(lower(sql), ?) "
        "ORDER BY rowid DESC",
        mention);
    while (tables.Step()) {
      for (ForeignKey& key : KeysOf(tables.Text(0), tables.Text(1))) {
        if (!SameName(key.parent, made_.name)) continue;
        made_.from_children.push_back(std::move(key));
        made_.source += tables.Text(1);
      }
    }
  }

  sqlite3* db_;
  const std::string& schema_;
  Definition made_;
  bool has_rowid_ = true;
  std::optional<std::size_t> key_column_;
};

}  // namespace

std::string_view Word(Collation collation) {
  return kCollationWords.at(static_cast<std::size_t>(collation));
}

std::optional<Collation> ParseCollation(std::string_view name) {
  return ParseWord<Collation>(name, kCollationWords);
}

int CompareRows(const Row& left, const Row& right, KeyParts parts) {
  for (const KeyPart& part : parts) {
    const int order = Compare(left[part.slot], right[part.slot], part.collation);
    if (order != 0) return part.descending ? -order : order;
  }
  return 0;
}

bool HasNull(const Row& row, KeyParts parts) {
  return std::ranges::any_of(parts, [&](const KeyPart& part) { return row[part.slot].IsNull(); });
}

Row KeyOf(const Row& row, KeyParts parts) {
  Values key;
  for (const KeyPart& part : parts) key.push_back(row[part.slot]);
  return Row(key);
}

Trigger ParseTrigger(std::string name, std::string_view sql) {
  const SqlTokens tokens(sql);
  const std::size_t event = tokens.Find(0, {"INSERT", "UPDATE", "DELETE"});
  Trigger trigger = {std::move(name)};
  if (tokens.Is(event, "DELETE")) trigger.operation = Operation::kDelete;
  if (tokens.Is(event, "UPDATE")) trigger.operation = Operation::kUpdate;
  if (!tokens.Is(event + 1, "OF")) return trigger;
  for (const SqlTokens::Range column : tokens.Split({event + 2, tokens.Find(event, {"ON"})})) {
    trigger.columns.push_back(tokens.Name(column.begin));
  }
  return trigger;
}

std::optional<std::size_t> Definition::FindColumn(std::string_view column) const {
  for (std::size_t slot = 0; slot < columns.size(); ++slot) {
    if (SameName(columns[slot].name, column)) return slot;
  }
  return std::nullopt;
}

std::string Definition::SelectList(SlotSet wanted) const {
  std::string list;
  for (std::size_t slot = 0; slot < slots.size(); ++slot) {
    list += Concat(slot == 0 ? "" : ", ", (wanted & SlotBit(slot)) != 0 ? slots[slot] : "NULL");
  }
  return list;
}

Definition ReadDefinition(sqlite3* db, const std::string& schema, const std::string& table) {
  return DefinitionReader(db, schema, table).Run();
}

}  // namespace lockgraph::rows
