// Takes SQL apart, and compares the end of its first statement with what SQLite finds.

#include "core/sql_tokens.h"
#include "fuzz/fuzz.h"

namespace lockgraph::fuzz {
namespace {

// sqlite3_complete() has its own rules for a trigger's body, and takes a vertical tab for a word.
void ExpectSameEndAsSqlite(const std::string& sql, const SqlTokens& tokens) {
  if (LowerCase(sql).find("trigger") != std::string::npos) return;
  for (std::size_t at = 0; at < tokens.size(); ++at) {
    if (!tokens.Is(at, ";")) continue;
    const std::string statements(sql.data(), tokens.Text({at, at + 1}).end());
    Expect(sqlite3_complete(statements.c_str()) == 1, "a quoted semicolon ends a statement");
  }
  if (sqlite3_complete(sql.c_str()) == 1) {
    Expect(tokens.Is(tokens.size() - 1, ";"), "the last semicolon is taken for quoted");
  }
}

bool TokenizeAnySql(Input input) {
  const std::string_view bytes = input.Rest();
  const std::string sql(bytes.substr(0, bytes.find('\0')));
  const SqlTokens tokens(sql);
  ExpectSameEndAsSqlite(sql, tokens);
  for (std::size_t at = 0; at < tokens.size(); at = tokens.Skip(at)) {
    Expect(tokens.Skip(at) > at && tokens.Skip(at) <= tokens.size(), "a skip goes astray");
    Expect(tokens.Name(at).size() <= tokens.Text({at, at + 1}).size(), "a name has grown");
    if (!tokens.Is(at, "(")) continue;
    for (const SqlTokens::Range part : tokens.Split(tokens.Inside(at))) {
      const SqlTokens alone(tokens.Text(part));
      Expect(part.begin > part.end || alone.size() == part.end - part.begin, "a part reads anew");
    }
  }
  return true;
}

Seeds SqlSeeds() {
  return {"UPDATE OR REPLACE temp.\"a\"\"b\" SET ([c;], `d`) = (?1, :e) -- f;\nWHERE g = 'h'';';",
          "\xef\xbb\xbf/* a; */ CREATE INDEX i ON t(lower(a) DESC, (@b + 1.5e3), x'00'); END"};
}

const Target kSqlText("sql_text", TokenizeAnySql, SqlSeeds);

}  // namespace
}  // namespace lockgraph::fuzz
