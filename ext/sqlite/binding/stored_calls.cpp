#include "sqlite/binding/stored_calls.h"

#include <vector>

#include "core/error.h"
#include "core/sql_tokens.h"
#include "os/files.h"
#include "store/database.h"

namespace lockgraph::sqlite {
namespace {

constexpr int kTempSchema = 1;

// Judged by the text, as SQLite does not heed the `type` beside it.
bool Creates(const SqlTokens& tokens, std::string_view kind) {
  std::size_t at = 1;
  while (tokens.IsAny(at, {"TEMP", "TEMPORARY", "UNIQUE"})) ++at;
  return tokens.Is(at, kind);
}

// The first bracket follows a table's name, and so does one after REFERENCES.
void AddCalls(const SqlTokens& tokens, std::set<std::string, std::less<>>& called) {
  for (std::size_t at = tokens.Find(0, {"("}) + 1; at < tokens.size(); ++at) {
    if (tokens.Is(at, "(") && !tokens.Is(at - 2, "REFERENCES")) {
      called.insert(LowerCase(tokens.Name(at - 1)));
    }
  }
}

// UPDATE [OR action] [schema.]table, before its SET.
bool Updates(const SqlTokens& tokens, std::string_view table) {
  bool in_target = false;
  for (std::size_t at = 0; at < tokens.size(); ++at) {
    if (tokens.Is(at, "UPDATE")) in_target = true;
    if (tokens.IsAny(at, {"SET", "BEGIN"})) in_target = false;
    if (in_target && SameName(tokens.Name(at), table)) return true;
  }
  return false;
}

// Gives nothing where the application's authorizer forbids the query: that is its choice to make.
std::vector<std::string> ReadColumn(sqlite3* db, const std::string& sql) {
  std::vector<std::string> values;
  try {
    store::Statement rows(db, sql, "cannot read the schema");
    while (rows.Step()) values.emplace_back(rows.Bytes(0));
  } catch (const Error&) {
    if (sqlite3_errcode(db) != SQLITE_AUTH) throw;
  }
  return values;
}

std::vector<std::string> ReadDefinitions(sqlite3* db, const char* schema) {
  return ReadColumn(db, Concat("SELECT CAST(sql AS TEXT) FROM ", store::QuoteIdentifier(schema),
                               ".sqlite_master"));
}

bool IsMemdb(sqlite3* db, const char* schema) {
  sqlite3_vfs* vfs = nullptr;
  sqlite3_file_control(db, schema, SQLITE_FCNTL_VFS_POINTER, &vfs);
  return vfs != nullptr && std::string_view(vfs->zName) == "memdb";
}

}  // namespace

void StoredCalls::Refresh(const char* name, bool attached, Schema& schema) const {
  // Another file may have come under this name with the same versions, by ATTACH or by
  // sqlite3_deserialize().
  const char* path = attached ? sqlite3_db_filename(db_, name) : nullptr;
  const std::int64_t changed_ns = path != nullptr && *path != 0 ? os::ChangedAtNs(path) : 0;
  if (changed_ns != schema.changed_ns || IsMemdb(db_, name)) schema = {.changed_ns = changed_ns};

  unsigned data_version = 0;
  sqlite3_file_control(db_, name, SQLITE_FCNTL_DATA_VERSION, &data_version);
  if (data_version == schema.data_version) return;
  const auto cookies =
      ReadColumn(db_, Concat("PRAGMA ", store::QuoteIdentifier(name), ".schema_version"));
  const auto cookie = cookies.empty() ? std::nullopt : ParseInteger(cookies.front());
  if (!cookie || cookie != schema.cookie) {
    std::set<std::string, std::less<>> called;
    for (const std::string& definition : ReadDefinitions(db_, name)) {
      const SqlTokens tokens(definition);
      if (Creates(tokens, "table") || Creates(tokens, "index")) AddCalls(tokens, called);
    }
    schema.called = std::move(called);
  }
  schema.cookie = cookie;
  schema.data_version = data_version;
}

void StoredCalls::CheckOpenFiles(std::string_view function) {
  const char* name = nullptr;
  for (int index = 0; (name = sqlite3_db_name(db_, index)) != nullptr; ++index) {
    if (index == kTempSchema || sqlite3_txn_state(db_, name) == SQLITE_TXN_NONE) continue;
    auto known = schemas_.find(std::string_view(name));
    if (known == schemas_.end()) known = schemas_.emplace(name, Schema()).first;
    Refresh(name, index > kTempSchema, known->second);
    if (known->second.called.contains(function)) {
      Fail(Cause::kInvalid, "unsafe use of ", function, "(): a table or index of ", Quote(name),
           " calls it, and stored SQL may not; it is refused while that database is being read ",
           "or written, until the call is taken out of the schema");
    }
  }
}

void CheckUpdateIsTrusted(sqlite3* db, std::string_view table) {
  int trusted = 0;
  sqlite3_db_config(db, SQLITE_DBCONFIG_TRUSTED_SCHEMA, -1, &trusted);
  if (trusted != 0) return;
  for (sqlite3_stmt* each = nullptr; (each = sqlite3_next_stmt(db, each)) != nullptr;) {
    const char* sql = sqlite3_stmt_busy(each) != 0 ? sqlite3_sql(each) : nullptr;
    if (sql != nullptr && Updates(SqlTokens(sql), table)) return;
  }
  const char* name = nullptr;
  for (int index = 0; (name = sqlite3_db_name(db, index)) != nullptr; ++index) {
    if (index == kTempSchema || sqlite3_txn_state(db, name) == SQLITE_TXN_NONE) continue;
    for (const std::string& definition : ReadDefinitions(db, name)) {
      const SqlTokens tokens(definition);
      if (!Creates(tokens, "trigger") || !Updates(tokens, table)) continue;
      Fail(Cause::kInvalid, "unsafe use of ", table, ": a trigger of ", Quote(name),
           " updates it, and trusted_schema is off");
    }
  }
}

}  // namespace lockgraph::sqlite
