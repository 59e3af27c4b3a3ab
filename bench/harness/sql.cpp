#include "harness/sql.h"

#include "harness/failure.h"

namespace lockgraph::bench {

std::string& ExtensionPath() {
  static std::string path;
  return path;
}

Connection::Connection(const std::string& path, Kind kind) {
  sqlite3* raw = nullptr;
  const int opened = sqlite3_open(path.c_str(), &raw);
  handle_.reset(raw);
  if (opened != SQLITE_OK) GiveUp("cannot open ", Quote(path), ": ", sqlite3_errmsg(raw));
  if (kind == kPlain) return;

  sqlite3_db_config(raw, SQLITE_DBCONFIG_ENABLE_LOAD_EXTENSION, 1, nullptr);
  char* error = nullptr;
  const int loaded =
      sqlite3_load_extension(raw, ExtensionPath().c_str(), "sqlite3_lockgraph_init", &error);
  const std::unique_ptr<char, void (*)(void*)> message(error, sqlite3_free);
  if (loaded != SQLITE_OK) {
    GiveUp("cannot load ", Quote(ExtensionPath()),
           " (see --extension): ", Printable(error != nullptr ? error : sqlite3_errstr(loaded)));
  }
}

void Connection::Execute(const std::string& sql) const {
  if (sqlite3_exec(handle(), sql.c_str(), nullptr, nullptr, nullptr) != SQLITE_OK) {
    GiveUp(Quote(sql), ": ", sqlite3_errmsg(handle()));
  }
}

std::int64_t Connection::Stat(std::string_view name) const {
  return Integer("SELECT value FROM lock_stats WHERE name = ?", name);
}

Statement::Statement(const Connection& connection, std::string_view sql) {
  sqlite3_stmt* raw = nullptr;
  if (sqlite3_prepare_v2(connection.handle(), sql.data(), static_cast<int>(sql.size()), &raw,
                         nullptr) != SQLITE_OK) {
    GiveUp(Quote(sql), ": ", sqlite3_errmsg(connection.handle()));
  }
  handle_.reset(raw);
}

bool Statement::Next() {
  if (sqlite3_step(handle_.get()) == SQLITE_ROW) return true;
  Reset();
  return false;
}

void Statement::Reset() {
  if (sqlite3_reset(handle_.get()) != SQLITE_OK) Throw();
}

std::int64_t Statement::IntegerAt(int column) const {
  return sqlite3_column_int64(handle_.get(), column);
}

double Statement::RealAt(int column) const { return sqlite3_column_double(handle_.get(), column); }

std::string_view Statement::TextAt(int column) const {
  const auto* text = reinterpret_cast<const char*>(sqlite3_column_text(handle_.get(), column));
  return {text, static_cast<std::size_t>(sqlite3_column_bytes(handle_.get(), column))};
}

std::string_view Statement::Error() const {
  return sqlite3_errmsg(sqlite3_db_handle(handle_.get()));
}

void Statement::Throw() const { GiveUp(Quote(sqlite3_sql(handle_.get())), ": ", Error()); }

}  // namespace lockgraph::bench
