#include "rows/sql/query.h"

#include "core/text.h"

namespace lockgraph::rows {
namespace {

constexpr std::size_t kMaxCachedStatements = 256;

}  // namespace

void RaiseLastError(sqlite3* db) {
  throw store::SqlError(sqlite3_extended_errcode(db), sqlite3_errmsg(db));
}

store::Database OpenPrivate(const std::string& path, int flags, const char* vfs) {
  sqlite3* opened = nullptr;
  const int status = sqlite3_open_v2(path.c_str(), &opened,
                                     flags | SQLITE_OPEN_PRIVATECACHE | SQLITE_OPEN_NOMUTEX, vfs);
  store::Database db(opened);
  if (status != SQLITE_OK) store::FailSql(opened, Concat("cannot open ", Printable(path)));
  // A stored schema may have "strings" in double quotes, however this SQLite was built.
  sqlite3_db_config(opened, SQLITE_DBCONFIG_DQS_DDL, 1, nullptr);
  sqlite3_db_config(opened, SQLITE_DBCONFIG_DQS_DML, 1, nullptr);
  // They are checked as rows are staged, and their actions are staged too.
  sqlite3_db_config(opened, SQLITE_DBCONFIG_ENABLE_FKEY, 0, nullptr);
  // No write that would fire one is staged.
  sqlite3_db_config(opened, SQLITE_DBCONFIG_ENABLE_TRIGGER, 0, nullptr);
  return db;
}

Query::Prepared Query::Prepare(sqlite3* db, const std::string& sql) {
  sqlite3_stmt* prepared = nullptr;
  if (sqlite3_prepare_v3(db, sql.c_str(), -1, SQLITE_PREPARE_PERSISTENT, &prepared, nullptr) !=
      SQLITE_OK) {
    RaiseLastError(db);
  }
  return {prepared, [db](sqlite3_stmt* statement) { store::FinalizeKept(db, statement); }};
}

Query& Query::operator=(Query&& other) noexcept {
  sqlite3_reset(statement_.get());
  statement_ = std::move(other.statement_);
  bound_ = other.bound_;
  return *this;
}

Query& Query::Bind(const Value& value) {
  sqlite3_stmt* statement = statement_.get();
  const std::size_t size = value.bytes.size();
  const char* bytes = size == 0 ? "" : value.bytes.data();
  const int at = ++bound_;
  int status = SQLITE_OK;
  if (value.type == SQLITE_INTEGER) {
    status = sqlite3_bind_int64(statement, at, value.integer);
  } else if (value.type == SQLITE_FLOAT) {
    status = sqlite3_bind_double(statement, at, value.real);
  } else if (value.type == SQLITE_TEXT) {
    status = sqlite3_bind_text64(statement, at, bytes, size, SQLITE_STATIC, SQLITE_UTF8);
  } else if (value.type == SQLITE_BLOB) {
    status = sqlite3_bind_blob64(statement, at, bytes, size, SQLITE_STATIC);
  } else {
    status = sqlite3_bind_null(statement, at);
  }
  if (status != SQLITE_OK) throw store::SqlError(status, sqlite3_errstr(status));
  return *this;
}

Query& Query::Bind(const Row& values) {
  for (std::size_t at = 0; at < values.size(); ++at) Bind(values[at]);
  return *this;
}

bool Query::Step() {
  const int status = sqlite3_step(statement_.get());
  if (status != SQLITE_ROW && status != SQLITE_DONE) {
    RaiseLastError(sqlite3_db_handle(statement_.get()));
  }
  return status == SQLITE_ROW;
}

bool Query::StepUnlessBusy() {
  const int status = sqlite3_step(statement_.get());
  if ((status & 0xff) == SQLITE_BUSY) return false;
  if (status != SQLITE_ROW && status != SQLITE_DONE) {
    RaiseLastError(sqlite3_db_handle(statement_.get()));
  }
  return true;
}

Row Query::ReadRow() const {
  Values values;
  const int count = sqlite3_column_count(statement_.get());
  for (int column = 0; column < count; ++column) values.push_back((*this)[column]);
  return Row(values);
}

std::int64_t RunOnce(sqlite3* db, const std::string& sql) {
  Query query(db, sql);
  return query.Step() ? query[0].integer : 0;
}

Query QueryCache::FindIdle(sqlite3* db, const Key& key) {
  const std::pair wanted(db, key);
  for (auto at = statements_.lower_bound(wanted); at != statements_.end() && at->first == wanted;
       ++at) {
    if (at->second.use_count() == 1) return Query(at->second);
  }
  return {};
}

Query QueryCache::Add(sqlite3* db, const Key& key, const std::string& sql) {
  Query::Prepared statement = Query::Prepare(db, sql);
  if (statements_.size() >= kMaxCachedStatements) Clear();
  statements_.emplace(std::pair(db, key), statement);
  return Query(std::move(statement));
}

}  // namespace lockgraph::rows
