#include "store/database.h"

#include <new>
#include <system_error>

#include "core/error.h"
#include "os/files.h"
#include "os/process.h"

SQLITE_EXTENSION_INIT1

namespace lockgraph::store {

void FailSql(sqlite3* db, std::string_view doing) {
  const int code = sqlite3_errcode(db) & 0xff;
  if (code == SQLITE_NOMEM) throw std::bad_alloc();
  Cause cause = Cause::kIo;
  if (code == SQLITE_INTERRUPT) cause = Cause::kInterrupted;
  if (code == SQLITE_BUSY) cause = Cause::kTimeout;
  // SQLite's own words for this one do not say why.
  const int reason = code == SQLITE_CANTOPEN ? sqlite3_system_errno(db) : 0;
  Fail(cause, doing, ": ", Printable(sqlite3_errmsg(db)),
       reason != 0 ? ": " + std::generic_category().message(reason) : "");
}

std::string QuoteIdentifier(std::string_view name) {
  std::string quoted = "\"";
  for (const char letter : name) quoted.append(letter == '"' ? 2 : 1, letter);
  return quoted + '"';
}

void Execute(sqlite3* db, const std::string& sql, std::string_view doing) {
  if (sqlite3_exec(db, sql.c_str(), nullptr, nullptr, nullptr) != SQLITE_OK) FailSql(db, doing);
}

// SQLite 3.40 has no call for this. Its tokenizer checks the flag at white space, and parsing
// nothing else reads no schema, takes no lock and runs none of the application's callbacks.
bool IsInterrupted(sqlite3* db) {
  const auto no_forks = os::HoldOffForksInSqlite();
  sqlite3_stmt* none = nullptr;
  return sqlite3_prepare_v2(db, " ", -1, &none, nullptr) == SQLITE_INTERRUPT;
}

std::string_view RunningStatement(sqlite3* db) {
  // The newest comes first, and a statement that another one runs is normally newer than that.
  sqlite3_stmt* running = nullptr;
  for (sqlite3_stmt* each = nullptr; (each = sqlite3_next_stmt(db, each)) != nullptr;) {
    // One that stands on a row is an open cursor, unless it is being stepped to its next row.
    if (sqlite3_stmt_busy(each) != 0 && (running == nullptr || sqlite3_data_count(each) == 0)) {
      running = each;
    }
  }
  const char* sql = running != nullptr ? sqlite3_sql(running) : nullptr;
  return sql != nullptr ? sql : "";
}

void FinalizeKept(sqlite3* db, sqlite3_stmt* statement) {
  sqlite3_stmt* found = sqlite3_next_stmt(db, nullptr);
  while (found != nullptr && found != statement) found = sqlite3_next_stmt(db, found);
  sqlite3_finalize(found);
}

Statement::Statement(sqlite3* db, std::string_view sql, std::string doing)
    : doing_(std::move(doing)) {
  sqlite3_stmt* prepared = nullptr;
  const int status =
      sqlite3_prepare_v2(db, sql.data(), static_cast<int>(sql.size()), &prepared, nullptr);
  statement_.reset(prepared);
  if (status != SQLITE_OK) FailSql(db, doing_);
}

void Statement::Check(int status) const {
  if (status != SQLITE_OK) FailSql(sqlite3_db_handle(get()), doing_);
}

bool Statement::Step() {
  const int status = sqlite3_step(get());
  if (status == SQLITE_ROW) return true;
  if (status != SQLITE_DONE) Check(status);
  return false;
}

std::string_view Statement::Bytes(int column) const {
  const void* bytes = sqlite3_column_type(get(), column) == SQLITE_BLOB
                          ? sqlite3_column_blob(get(), column)
                          : sqlite3_column_text(get(), column);
  return {static_cast<const char*>(bytes),
          static_cast<std::size_t>(sqlite3_column_bytes(get(), column))};
}

void Statement::Bind(int index, std::int64_t value) {
  Check(sqlite3_bind_int64(get(), index, value));
}

void Statement::Bind(int index, std::string_view value) {
  const char* bytes = value.empty() ? "" : value.data();
  Check(IsPlainText(value)
            ? sqlite3_bind_text64(get(), index, bytes, value.size(), SQLITE_TRANSIENT, SQLITE_UTF8)
            : sqlite3_bind_blob64(get(), index, bytes, value.size(), SQLITE_TRANSIENT));
}

void Statement::Bind(int index, std::nullptr_t) { Check(sqlite3_bind_null(get(), index)); }

Database Open(const std::string& path) {
  sqlite3* opened = nullptr;
  // The application's default file system may be one that encrypts, or keeps nothing.
  const int status = sqlite3_open_v2(os::NativeSpelling(path).c_str(), &opened,
                                     SQLITE_OPEN_READWRITE | SQLITE_OPEN_PRIVATECACHE, os::kVfs);
  Database db(opened);
  if (status != SQLITE_OK) FailSql(opened, Concat("cannot open ", Printable(path)));
  return db;
}

}  // namespace lockgraph::store
