#pragma once

// Keeps SQL that is stored in a database file from taking locks, where SQLite lets it through.
//
// SQLITE_DIRECTONLY stops views, triggers and defaults. It misses CHECK constraints on 3.40, and
// on every version the CHECKs, generated columns and indexes that were parsed before the extension
// was loaded. A function is not told who calls it. But such a call needs a transaction on its
// file, so a function that a file's schema calls is refused while that file has one.

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>

#include "store/api.h"

namespace lockgraph::sqlite {

class StoredCalls {
 public:
  explicit StoredCalls(sqlite3* db) : db_(db) {}

  // Raises `invalid` where the caller may be a stored expression.
  void Check(std::string_view function) {
    if (sqlite3_txn_state(db_, nullptr) != SQLITE_TXN_NONE) CheckOpenFiles(function);
  }

 private:
  // What was last read of one schema, and how to tell that it still holds.
  struct Schema {
    std::int64_t changed_ns = 0;
    std::optional<unsigned> data_version;
    std::optional<std::int64_t> cookie;
    std::set<std::string, std::less<>> called;
  };
  void CheckOpenFiles(std::string_view function);
  void Refresh(const char* name, bool attached, Schema& schema) const;

  sqlite3* db_;
  std::map<std::string, Schema, std::less<>> schemas_;
};

// SQLite has one mark for a table that is harmless to read and to write. Under
// `trusted_schema = OFF`, this raises `invalid` where a stored trigger may be what updates `table`.
void CheckUpdateIsTrusted(sqlite3* db, std::string_view table);

}  // namespace lockgraph::sqlite
