#pragma once

// What the application's connection has in `temp`.

#include <cstdint>
#include <string>
#include <vector>

#include "rows/sql/definition.h"
#include "rows/sql/query.h"

namespace lockgraph::rows {

class TempSchema {
 public:
  explicit TempSchema(sqlite3* db) : db_(db) {}

  // Reads it again where it has changed.
  void Refresh();
  // A rollback can bring its version back for another schema.
  void Doubt() { version_ = -1; }
  void FinalizeStatements() { queries_.Clear(); }

  // Whether a table or view of this name hides the stored one.
  [[nodiscard]] bool Hides(std::string_view name) const;
  [[nodiscard]] bool HasView(std::string_view name) const;
  // Each with its table's name.
  [[nodiscard]] const std::vector<std::pair<std::string, Trigger>>& triggers() const {
    return triggers_;
  }

 private:
  sqlite3* db_;
  QueryCache queries_;
  std::int64_t version_ = -1;
  std::vector<std::string> tables_;
  std::vector<std::string> views_;
  std::vector<std::pair<std::string, Trigger>> triggers_;
};

}  // namespace lockgraph::rows
