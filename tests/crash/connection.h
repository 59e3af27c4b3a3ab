#pragma once

#include <sqlite3.h>

#include <cstdint>
#include <memory>
#include <stdexcept>
#include <string>

namespace lockgraph::crash {

using Statement = std::unique_ptr<sqlite3_stmt, decltype(&sqlite3_finalize)>;

// A connection with the built extension loaded. Any error throws.
class Connection {
 public:
  explicit Connection(const std::string& path) {
    sqlite3* opened = nullptr;
    const int status = sqlite3_open(path.c_str(), &opened);
    db_.reset(opened);
    Check(status == SQLITE_OK);
    sqlite3_enable_load_extension(opened, 1);
    Check(sqlite3_load_extension(opened, LOCKGRAPH_EXTENSION, nullptr, nullptr) == SQLITE_OK);
  }

  Statement Prepare(const std::string& sql) {
    sqlite3_stmt* statement = nullptr;
    Check(sqlite3_prepare_v2(db_.get(), sql.c_str(), -1, &statement, nullptr) == SQLITE_OK);
    return {statement, sqlite3_finalize};
  }

  // The first column of the first row, with NULL as empty.
  std::string Text(const std::string& sql) {
    const Statement statement = Prepare(sql);
    Check(sqlite3_step(statement.get()) == SQLITE_ROW);
    const unsigned char* text = sqlite3_column_text(statement.get(), 0);
    return text == nullptr ? "" : reinterpret_cast<const char*>(text);
  }

  std::int64_t Number(const std::string& sql) { return std::stoll(Text(sql)); }

 private:
  void Check(bool succeeded) {
    if (!succeeded) throw std::runtime_error(sqlite3_errmsg(db_.get()));
  }

  std::unique_ptr<sqlite3, decltype(&sqlite3_close)> db_{nullptr, sqlite3_close};
};

}  // namespace lockgraph::crash
