#include "rows/sql/running.h"

#include <algorithm>

#include "core/sql_tokens.h"

namespace lockgraph::rows {
namespace {

constexpr std::size_t kParsedKept = 16;

std::string_view SqlOf(sqlite3_stmt* statement) {
  const char* sql = sqlite3_sql(statement);
  return sql != nullptr ? sql : "";
}

// One that is returning rows has done its writing.
sqlite3_stmt* NextWriting(sqlite3* db, sqlite3_stmt* statement) {
  do {
    statement = sqlite3_next_stmt(db, statement);
  } while (statement != nullptr &&
           (sqlite3_stmt_busy(statement) == 0 || sqlite3_stmt_readonly(statement) != 0 ||
            sqlite3_data_count(statement) != 0));
  return statement;
}

// Reads `name` or `temp.name`, and moves past it. A table of another schema gives no name.
std::string ReadTarget(const SqlTokens& tokens, std::size_t& at) {
  if (!tokens.Is(++at, ".")) return tokens.Name(at - 1);
  at += 2;
  return SameName(tokens.Name(at - 3), "temp") ? tokens.Name(at - 1) : "";
}

// Passes over IS DISTINCT FROM.
std::size_t FindClause(const SqlTokens& tokens, std::size_t at,
                       std::initializer_list<std::string_view> words) {
  at = tokens.Find(at, words);
  while (tokens.Is(at, "FROM") && tokens.Is(at - 1, "DISTINCT")) at = tokens.Find(at + 1, words);
  return at;
}

void AddNames(const SqlTokens& tokens, std::size_t at, std::vector<std::string>& names) {
  if (!tokens.Is(at, "(")) return names.push_back(tokens.Name(at));
  for (const auto name : tokens.Split(tokens.Inside(at))) names.push_back(tokens.Name(name.begin));
}

void ParseInsert(const SqlTokens& tokens, std::size_t at, WritingStatement& parsed) {
  if (tokens.Is(at, "AS")) at += 2;
  if (tokens.Is(at, "(")) {
    AddNames(tokens, at, parsed.columns.emplace());
    at = tokens.Skip(at);
  }
  if (tokens.Is(at, "DEFAULT")) parsed.columns.emplace();
  const std::size_t after_row = tokens.Skip(at + 1);
  parsed.inserts_one_row =
      tokens.Is(at, "DEFAULT") ||
      (tokens.Is(at, "VALUES") &&
       (after_row >= tokens.size() || tokens.IsAny(after_row, {";", "RETURNING"})));
  for (at = tokens.Find(at, {"RETURNING"}) + 1; at < tokens.size(); ++at) {
    parsed.returning.push_back(tokens.Name(at));
  }
}

void ParseUpdate(const SqlTokens& tokens, std::size_t at, WritingStatement& parsed) {
  at = tokens.Find(at, {"SET"}) + 1;
  const SqlTokens::Range set = {at, FindClause(tokens, at, {"FROM", "WHERE", "ORDER", "LIMIT"})};
  auto& columns = parsed.columns.emplace();
  for (const auto assignment : tokens.Split(set)) AddNames(tokens, assignment.begin, columns);
  const auto note_reads = [&](SqlTokens::Range range) {
    for (std::size_t each = range.begin; each < range.end; ++each) {
      if (!tokens.Is(each + 1, ".")) parsed.set_reads.push_back(tokens.Name(each));
    }
  };
  for (; at < set.end; at = tokens.Skip(at)) {
    const SqlTokens::Range inside = tokens.Inside(at);
    if (tokens.Is(at, "(") && tokens.Mentions(inside, "FROM")) note_reads(inside);
  }
  if (!parsed.set_reads.empty()) note_reads({0, tokens.Find(0, {"UPDATE"})});
}

WritingStatement ParseWriting(std::string_view sql) {
  WritingStatement parsed = {std::string(sql)};
  const SqlTokens tokens(sql);
  std::size_t at = tokens.Find(0, {"INSERT", "INTO", "UPDATE", "DELETE"});
  if (tokens.Is(at, "UPDATE")) parsed.operation = Operation::kUpdate;
  if (tokens.Is(at, "DELETE")) parsed.operation = Operation::kDelete;
  // INTO comes first after REPLACE, which can also be a name.
  parsed.has_conflict_clause = tokens.Is(at, "INTO") || tokens.Is(at + 1, "OR");
  at += tokens.Is(at + 1, "OR") ? 3U : 1U;
  if (tokens.IsAny(at, {"INTO", "FROM"})) ++at;
  parsed.target = ReadTarget(tokens, at);
  if (parsed.operation == Operation::kInsert) ParseInsert(tokens, at, parsed);
  if (parsed.operation == Operation::kUpdate) ParseUpdate(tokens, at, parsed);
  return parsed;
}

bool IsAboutOneTable(std::string_view sql, std::string_view table) {
  const SqlTokens tokens(sql);
  if (tokens.Is(0, "PRAGMA")) return true;
  const std::size_t selects = tokens.Is(0, "SELECT") ? 1 : 0;
  if (tokens.Count("SELECT") != selects || tokens.Count("CAST") + tokens.Count("JOIN") != 0) {
    return false;
  }
  for (std::size_t at = 0; at < tokens.size(); ++at) {
    if (tokens.Is(at, "IN") && !tokens.Is(at + 1, "(")) return false;
  }
  std::size_t at = FindClause(tokens, 0, {"FROM"}) + 1;
  if (tokens.Is(0, "UPDATE")) {
    return at > tokens.size() && SameName(ParseWriting(sql).target, table);
  }
  if (!tokens.IsAny(0, {"SELECT", "DELETE"})) return false;
  const std::string name = ReadTarget(tokens, at);
  // One of another schema is no virtual table, and a query of it runs no trigger.
  return (SameName(name, table) || (name.empty() && selects == 1)) &&
         !tokens.Is(tokens.Find(at, {",", "WHERE", "GROUP", "ORDER", "LIMIT"}), ",");
}

}  // namespace

bool WritingStatement::Names(std::string_view column) const {
  return !columns || HasName(*columns, column);
}

std::shared_ptr<const WritingStatement> RunningStatements::Writing(std::string_view table) {
  std::shared_ptr<const WritingStatement> found;
  for (sqlite3_stmt* statement = nullptr; (statement = NextWriting(db_, statement)) != nullptr;) {
    auto described = Describe(statement);
    if (!SameName(described->target, table)) continue;
    // Only a write of many rows to a virtual table has a savepoint, which tells of its end.
    if (described->operation == Operation::kInsert && !described->inserts_one_row) {
      trusted_ = statement;
    }
    if (found) return nullptr;
    found = std::move(described);
  }
  return found;
}

std::vector<std::string> RunningStatements::Targets() {
  std::vector<std::string> targets;
  for (sqlite3_stmt* statement = nullptr; (statement = NextWriting(db_, statement)) != nullptr;) {
    targets.push_back(Describe(statement)->target);
  }
  return targets;
}

std::shared_ptr<const WritingStatement> RunningStatements::Describe(sqlite3_stmt* statement) {
  if (statement == trusted_) return parsed_.front();
  trusted_ = nullptr;
  const std::string_view sql = SqlOf(statement);
  auto found = std::ranges::find_if(parsed_, [&](const auto& known) { return known->sql == sql; });
  if (found == parsed_.end()) {
    if (parsed_.size() == kParsedKept) parsed_.pop_back();
    found = parsed_.insert(parsed_.end(), std::make_shared<WritingStatement>(ParseWriting(sql)));
  }
  std::rotate(parsed_.begin(), found, found + 1);
  return parsed_.front();
}

bool RunningStatements::ComparesOnlyValues(std::string_view table) const {
  for (sqlite3_stmt* statement = sqlite3_next_stmt(db_, nullptr); statement != nullptr;
       statement = sqlite3_next_stmt(db_, statement)) {
    if (sqlite3_stmt_busy(statement) != 0 && !IsAboutOneTable(SqlOf(statement), table)) {
      return false;
    }
  }
  return true;
}

}  // namespace lockgraph::rows
