#include "rows/sql/dependents.h"

#include <algorithm>

#include "core/sql_tokens.h"
#include "core/text.h"
#include "rows/sql/query.h"

namespace lockgraph::rows {
namespace {

// Whether the name stands where a table's can.
bool UsesTable(std::string_view sql, std::string_view table) {
  const SqlTokens tokens(sql);
  // For each open bracket, whether a list of tables is going on in it.
  std::vector<bool> lists_tables = {false};
  bool expects_table = false;
  for (std::size_t at = 0; at < tokens.size(); ++at) {
    if (expects_table && tokens.Is(at + 1, ".")) at += 2;
    if (expects_table && SameName(tokens.Name(at), table)) return true;
    if (tokens.Is(at, "(")) lists_tables.push_back(expects_table && lists_tables.back());
    if (tokens.Is(at, ")") && lists_tables.size() > 1) lists_tables.pop_back();
    if (tokens.Is(at, "FROM")) lists_tables.back() = true;
    if (tokens.IsAny(at, {"SELECT", "WHERE", "GROUP", "ORDER", "VALUES", ";"})) {
      lists_tables.back() = false;
    }
    expects_table = tokens.IsAny(at, {"FROM", "JOIN", "INTO", "UPDATE", "IN"}) ||
                    (lists_tables.back() && tokens.IsAny(at, {",", "("}));
    if (tokens.Is(at, "UPDATE") && tokens.Is(at + 1, "OR")) at += 2;
  }
  return false;
}

}  // namespace

std::vector<Dependent> FindDependents(sqlite3* db, const std::string& schema,
                                      const std::string& table) {
  std::vector<std::pair<Dependent, std::string>> others;
  Query stored(
      db, Concat("SELECT name, tbl_name, type = 'view', sql FROM ", store::QuoteIdentifier(schema),
                 ".sqlite_schema WHERE type IN ('view', 'trigger')"));
  while (stored.Step()) {
    if (SameName(stored[1].bytes, table)) continue;
    others.emplace_back(Dependent{stored.Text(0), stored.Text(1), stored[2].integer != 0},
                        stored.Text(3));
  }
  std::vector<Dependent> found;
  for (std::vector<std::string> used = {table}; !used.empty();) {
    const std::string name = std::move(used.back());
    used.pop_back();
    std::erase_if(others, [&](const auto& other) {
      if (!UsesTable(other.second, name)) return false;
      found.push_back(other.first);
      if (other.first.is_view) used.push_back(other.first.name);
      return true;
    });
  }
  return found;
}

}  // namespace lockgraph::rows
