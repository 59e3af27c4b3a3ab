#include "sqlite/binding/stored_calls.h"

#include <algorithm>
#include <vector>

#include "core/error.h"
#include "os/files.h"
#include "store/database.h"

namespace lockgraph::sqlite {
namespace {

constexpr int kTempSchema = 1;

// In lower case, and without its quotes.
struct SqlToken {
  std::string text;
  bool quoted = false;

  [[nodiscard]] bool Is(std::string_view syntax) const { return !quoted && text == syntax; }
};

char Lower(char letter) {
  return letter >= 'A' && letter <= 'Z' ? static_cast<char>(letter - 'A' + 'a') : letter;
}

bool IsNameLetter(char letter) {
  return (Lower(letter) >= 'a' && Lower(letter) <= 'z') || (letter >= '0' && letter <= '9') ||
         letter == '_' || letter == '$' || static_cast<unsigned char>(letter) >= 0x80;
}

// A doubled quote gives two tokens, and no name that matters here has one.
std::vector<SqlToken> Tokenize(std::string_view sql) {
  std::vector<SqlToken> tokens;
  const auto take = [&](std::size_t size, std::size_t then_skip = 0) {
    const std::string_view taken = sql.substr(0, size);
    sql.remove_prefix(std::min(taken.size() + then_skip, sql.size()));
    return taken;
  };
  const auto add = [&](std::string_view text, bool quoted) {
    tokens.push_back({std::string(text), quoted});
    std::ranges::transform(text, tokens.back().text.begin(), Lower);
  };
  while (!sql.empty()) {
    const char first = sql.front();
    if (sql.starts_with("--")) {
      take(sql.find('\n'));
    } else if (sql.starts_with("/*")) {
      take(sql.find("*/", 2), 2);
    } else if (sql.starts_with("\xEF\xBB\xBF")) {
      // SQLite takes a byte-order mark for white space.
      take(3);
    } else if (static_cast<unsigned char>(first) <= ' ') {
      take(1);
    } else if (first == '\'' || first == '"' || first == '`' || first == '[') {
      take(1);
      add(take(sql.find(first == '[' ? ']' : first), 1), true);
    } else {
      const auto size = std::ranges::find_if_not(sql, IsNameLetter) - sql.begin();
      add(take(std::max<std::size_t>(static_cast<std::size_t>(size), 1)), false);
    }
  }
  return tokens;
}

// Judged by the text, as SQLite does not heed the `type` beside it.
bool Creates(const std::vector<SqlToken>& tokens, std::string_view kind) {
  std::size_t index = 1;
  while (index < tokens.size() && (tokens[index].Is("temp") || tokens[index].Is("temporary") ||
                                   tokens[index].Is("unique"))) {
    ++index;
  }
  return index < tokens.size() && tokens[index].Is(kind);
}

// The first bracket follows a table's name, and so does one after REFERENCES.
void AddCalls(const std::vector<SqlToken>& tokens, std::set<std::string, std::less<>>& called) {
  bool first = true;
  for (std::size_t index = 2; index < tokens.size(); ++index) {
    if (!tokens[index].Is("(")) continue;
    if (!first && !tokens[index - 2].Is("references")) called.insert(tokens[index - 1].text);
    first = false;
  }
}

// UPDATE [OR action] [schema.]table, before its SET.
bool Updates(const std::vector<SqlToken>& tokens, std::string_view table) {
  bool in_target = false;
  return std::ranges::any_of(tokens, [&](const SqlToken& token) {
    if (token.Is("update")) in_target = true;
    if (token.Is("set") || token.Is("begin")) in_target = false;
    return in_target && token.text == table;
  });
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
      const std::vector<SqlToken> tokens = Tokenize(definition);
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
    if (sql != nullptr && Updates(Tokenize(sql), table)) return;
  }
  const char* name = nullptr;
  for (int index = 0; (name = sqlite3_db_name(db, index)) != nullptr; ++index) {
    if (index == kTempSchema || sqlite3_txn_state(db, name) == SQLITE_TXN_NONE) continue;
    for (const std::string& definition : ReadDefinitions(db, name)) {
      const std::vector<SqlToken> tokens = Tokenize(definition);
      if (!Creates(tokens, "trigger") || !Updates(tokens, table)) continue;
      Fail(Cause::kInvalid, "unsafe use of ", table, ": a trigger of ", Quote(name),
           " updates it, and trusted_schema is off");
    }
  }
}

}  // namespace lockgraph::sqlite
