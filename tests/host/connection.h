#pragma once

#include <sqlite3.h>

#include <cstdint>
#include <memory>
#include <stdexcept>
#include <string>

namespace lockgraph::host {

using Statement = std::unique_ptr<sqlite3_stmt, decltype(&sqlite3_finalize)>;

// What a step with this status gave: its first column, nothing at the end, or the error.
std::string ResultOf(const Statement& statement, int status);

struct SqlError : std::runtime_error {
  using std::runtime_error::runtime_error;

  // Whether it is one of the extension's errors, with this word.
  [[nodiscard]] bool Is(const std::string& word) const {
    return std::string_view(what()).starts_with("lockgraph: " + word + ": ");
  }
};

// A connection with the built extension loaded. Any error throws SqlError.
class Connection {
 public:
  explicit Connection(const std::string& path);

  [[nodiscard]] sqlite3* get() const { return db_.get(); }
  Statement Prepare(const std::string& sql);
  void Execute(const std::string& sql);
  // The first column of the first row, with NULL as empty.
  std::string Text(const std::string& sql);
  std::int64_t Number(const std::string& sql) { return std::stoll(Text(sql)); }

 private:
  void Check(bool succeeded) const;

  std::unique_ptr<sqlite3, decltype(&sqlite3_close)> db_{nullptr, sqlite3_close};
};

// An empty database in a folder of its own, which goes with this object.
class ScratchDatabase {
 public:
  ScratchDatabase();
  ~ScratchDatabase();
  ScratchDatabase(const ScratchDatabase&) = delete;
  ScratchDatabase& operator=(const ScratchDatabase&) = delete;

  [[nodiscard]] std::string path() const { return folder_ + "/test.db"; }
  [[nodiscard]] std::string side_file() const { return path() + "-locks"; }

 private:
  std::string folder_;
};

}  // namespace lockgraph::host
