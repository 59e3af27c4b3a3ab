#include "host/connection.h"

#include <cstdlib>
#include <filesystem>
#include <fstream>

namespace lockgraph::host {

std::string ResultOf(const Statement& statement, int status) {
  if (status == SQLITE_DONE) return "";
  if (status != SQLITE_ROW) return sqlite3_errmsg(sqlite3_db_handle(statement.get()));
  const unsigned char* text = sqlite3_column_text(statement.get(), 0);
  return text == nullptr ? "" : reinterpret_cast<const char*>(text);
}

Connection::Connection(const std::string& path) {
  sqlite3* opened = nullptr;
  const int status = sqlite3_open(path.c_str(), &opened);
  db_.reset(opened);
  Check(status == SQLITE_OK);
  sqlite3_enable_load_extension(opened, 1);
  char* message = nullptr;
  if (sqlite3_load_extension(opened, LOCKGRAPH_EXTENSION, nullptr, &message) != SQLITE_OK) {
    const std::unique_ptr<char, decltype(&sqlite3_free)> owned(message, sqlite3_free);
    throw SqlError(message != nullptr ? message : "out of memory");
  }
}

Statement Connection::Prepare(const std::string& sql) {
  sqlite3_stmt* statement = nullptr;
  Check(sqlite3_prepare_v2(get(), sql.c_str(), -1, &statement, nullptr) == SQLITE_OK);
  return {statement, sqlite3_finalize};
}

void Connection::Execute(const std::string& sql) {
  Check(sqlite3_exec(get(), sql.c_str(), nullptr, nullptr, nullptr) == SQLITE_OK);
}

std::string Connection::Text(const std::string& sql) {
  const Statement statement = Prepare(sql);
  Check(sqlite3_step(statement.get()) == SQLITE_ROW);
  return ResultOf(statement, SQLITE_ROW);
}

void Connection::Check(bool succeeded) const {
  if (!succeeded) throw SqlError(sqlite3_errmsg(get()));
}

ScratchDatabase::ScratchDatabase()
    : folder_(std::filesystem::temp_directory_path() / "lockgraph-XXXXXX") {
  if (mkdtemp(folder_.data()) == nullptr) throw std::runtime_error("cannot make " + folder_);
  std::ofstream(path()).close();
}

ScratchDatabase::~ScratchDatabase() { std::filesystem::remove_all(folder_); }

}  // namespace lockgraph::host
