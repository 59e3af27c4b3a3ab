// Reads the definition of a table t from any schema that SQLite accepts. The SQL that it has cut
// out of that schema must compile.

#include <array>
#include <memory>

#include "fuzz/fuzz.h"
#include "rows/sql/definition.h"

namespace lockgraph::fuzz {
namespace {

// Nothing that could touch a file, or run for long.
int AllowOnlyDefinitions(void* /*unused*/, int action, const char* /*first*/,
                         const char* /*second*/, const char* /*schema*/, const char* /*trigger*/) {
  constexpr std::array kAllowed = {SQLITE_CREATE_TABLE, SQLITE_CREATE_INDEX, SQLITE_CREATE_TRIGGER,
                                   SQLITE_CREATE_VIEW,  SQLITE_INSERT,       SQLITE_UPDATE,
                                   SQLITE_READ,         SQLITE_REINDEX,      SQLITE_FUNCTION};
  return std::ranges::count(kAllowed, action) != 0 ? SQLITE_OK : SQLITE_DENY;
}

bool ReadAnyDefinition(Input input) {
  sqlite3* db = nullptr;
  sqlite3_open(":memory:", &db);
  const std::unique_ptr<sqlite3, decltype(&sqlite3_close)> closer(db, sqlite3_close);
  const auto run = [&](const std::string& sql) {
    return sqlite3_exec(db, sql.c_str(), nullptr, nullptr, nullptr) == SQLITE_OK;
  };
  run("PRAGMA page_size = 512; BEGIN");
  sqlite3_set_authorizer(db, AllowOnlyDefinitions, nullptr);
  run(std::string(input.Rest()));
  sqlite3_set_authorizer(db, nullptr, nullptr);
  if (!run("SELECT * FROM t WHERE 0")) return false;
  const auto table =
      UnlessRefused({Cause::kInvalid}, [&] { return rows::ReadDefinition(db, "main", "t"); });
  if (!table) return false;
  const std::string select = Concat("SELECT ", table->SelectList(), " FROM t WHERE 0");
  Expect(run(select), "this does not compile: " + Printable(select));
  for (const rows::Index& index : table->indexes) {
    Expect(!index.parts.empty() && index.terms.size() == index.parts.size(), "a key has no parts");
    for (const rows::KeyPart& part : index.order) {
      Expect(part.slot < table->slots.size(), "a key has a part that no row has");
    }
  }
  return true;
}

Seeds DefinitionSeeds() {
  return {R"(CREATE TABLE t(id INTEGER PRIMARY KEY AUTOINCREMENT, a UNIQUE ON CONFLICT IGNORE,
               b TEXT COLLATE NOCASE CHECK (b > ''), c AS (a + 1), rowid DEFAULT 1))",
          R"(CREATE TABLE t(a, "b c", asc, desc);
             CREATE UNIQUE INDEX i ON t(lower(a) DESC, [b c] || a ASC, asc, desc) WHERE a > 0;
             CREATE UNIQUE INDEX j ON t(a || asc, a || desc, a || desc DESC, -a COLLATE RTRIM))",
          R"(CREATE TABLE t(a INT, b ANY, PRIMARY KEY (a DESC, b)) STRICT, WITHOUT ROWID;
             CREATE TABLE u(x REFERENCES t(a) DEFERRABLE INITIALLY DEFERRED, y,
               FOREIGN KEY (x, y) REFERENCES t ON DELETE SET NULL NOT DEFERRABLE))",
          R"(CREATE TABLE t(a, b); CREATE VIEW v AS SELECT a FROM t;
             CREATE TRIGGER g AFTER UPDATE OF a, "b" ON t BEGIN DELETE FROM t; END)"};
}

const Target kTableDefinition("table_definition", ReadAnyDefinition, DefinitionSeeds);

}  // namespace
}  // namespace lockgraph::fuzz
