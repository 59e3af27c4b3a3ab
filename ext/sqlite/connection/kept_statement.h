#pragma once

// A statement that stays prepared between calls on the application's connection.

#include <string_view>

#include "store/api.h"

namespace lockgraph::sqlite {

// Some drivers finalize every statement that they find before they close, newest first. So each
// has a newer twin, whose bound pointer tells us when that has begun.
class KeptStatement {
 public:
  explicit KeptStatement(sqlite3* db) : db_(db) {}
  KeptStatement(const KeptStatement&) = delete;
  KeptStatement& operator=(const KeptStatement&) = delete;

  [[nodiscard]] bool prepared() const { return statement_ != nullptr; }

  // These return SQLite's status.
  int Prepare(std::string_view sql);
  int Run() const {
    sqlite3_step(statement_);
    return sqlite3_reset(statement_);
  }

  // Must be called before the connection can close; see Enlistment::HearOfClose().
  void Finalize() noexcept;

 private:
  sqlite3* db_;
  sqlite3_stmt* statement_ = nullptr;
  sqlite3_stmt* twin_ = nullptr;
};

}  // namespace lockgraph::sqlite
