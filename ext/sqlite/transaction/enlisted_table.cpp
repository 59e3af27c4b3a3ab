#include "sqlite/transaction/enlisted_table.h"

#include <atomic>

#include "core/error.h"
#include "store/database.h"

namespace lockgraph::sqlite {
namespace {

std::string EncodingOf(sqlite3* db) {
  store::Statement pragma(db, "PRAGMA encoding", std::string(kCannotFollow));
  pragma.Step();
  return std::string(pragma.Bytes(0));
}

// A database that has the table, for as long as a connection has it open. Null where this SQLite
// takes the URI for a path, whose folder is not there, or has no memdb.
store::Database OpenReadyMade(const std::string& uri, std::string_view encoding) {
  sqlite3* opened = nullptr;
  const int status = sqlite3_open_v2(uri.c_str(), &opened,
                                     SQLITE_OPEN_READWRITE | SQLITE_OPEN_PRIVATECACHE, nullptr);
  store::Database maker(opened);
  if (status != SQLITE_OK) return nullptr;
  const std::string_view table = kEnlistedTable;
  sqlite3_db_config(opened, SQLITE_DBCONFIG_DEFENSIVE, 0, nullptr);
  store::Execute(
      opened,
      Concat("PRAGMA page_size = 512; PRAGMA encoding = '", encoding,
             "'; PRAGMA writable_schema = ON; INSERT INTO sqlite_schema VALUES ('table', '", table,
             "', '", table, "', 0, 'CREATE VIRTUAL TABLE ", table, " USING ", table, "')"),
      kCannotFollow);
  return maker;
}

// Says whether the application's limits and its authorizer allow it.
bool AttachPrivate(sqlite3* db) {
  static std::atomic<std::uint64_t> made = 0;
  // The address tells apart two copies of the extension in one process.
  const std::string uri = Concat("file:/lockgraph-", reinterpret_cast<std::uintptr_t>(&made), "-",
                                 ++made, "?vfs=memdb");
  const store::Database maker = OpenReadyMade(uri, EncodingOf(db));
  // With no key of its own, SQLCipher would give it the main database's. With locks, 3.40 would let
  // the application's pragmas put it in WAL mode, which it cannot be opened in.
  const std::string sql = Concat("ATTACH '", maker ? uri + "&nolock=1" : ":memory:", "' AS ",
                                 kPrivateSchema, " KEY ''");
  const int status = sqlite3_exec(db, sql.c_str(), nullptr, nullptr, nullptr);
  if (status != SQLITE_OK && status != SQLITE_ERROR && status != SQLITE_AUTH) {
    store::FailSql(db, kCannotFollow);
  }
  return status == SQLITE_OK;
}

}  // namespace

const char* FindSchemaToEnlistIn(sqlite3* db) {
  const bool attached = sqlite3_db_readonly(db, kPrivateSchema) >= 0 || AttachPrivate(db);
  // It is read-only where the connection was opened so.
  return attached && sqlite3_db_readonly(db, kPrivateSchema) == 0 ? kPrivateSchema : "temp";
}

void CreateEnlistedTable(sqlite3* db, std::string_view schema) {
  const std::string table = Concat(schema, ".", kEnlistedTable);
  // Creating a virtual table makes running statements fail at the next table that they open.
  // Creating an index lets them run to their end again.
  store::Execute(db,
                 Concat("CREATE TABLE IF NOT EXISTS ", table,
                        "_data(unused); CREATE VIRTUAL TABLE ", table, " USING ", kEnlistedTable,
                        "; CREATE INDEX ", table, "_index ON ", kEnlistedTable, "_data(unused)"),
                 kCannotFollow);
  // A new table is not told of a rollback to the savepoints that are older than it, unless it has
  // seen a newer one. This is refused under a statement that writes.
  sqlite3_exec(db, "SAVEPOINT lockgraph; RELEASE lockgraph", nullptr, nullptr, nullptr);
}

}  // namespace lockgraph::sqlite
