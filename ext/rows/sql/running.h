#pragma once

// What the text of the application's running statement says, and a virtual table is not told: which
// columns an INSERT leaves out, whether it returns any, and whether it names a conflict clause.

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "rows/sql/definition.h"

namespace lockgraph::rows {

struct WritingStatement {
  std::string sql;
  Operation operation = Operation::kInsert;
  std::string target;
  // Those that an INSERT lists or an UPDATE sets. Absent for an INSERT of all.
  std::optional<std::vector<std::string>> columns;
  // The names and marks after RETURNING.
  std::vector<std::string> returning;
  bool has_conflict_clause = false;
  // An INSERT with one row of VALUES.
  bool inserts_one_row = false;
  // The names in the subqueries of SET, and in the WITH clause that those may use.
  std::vector<std::string> set_reads;

  [[nodiscard]] bool Names(std::string_view column) const;
};

class RunningStatements {
 public:
  explicit RunningStatements(sqlite3* db) : db_(db) {}

  // Null where the write comes from a trigger, or two running statements write that table.
  std::shared_ptr<const WritingStatement> Writing(std::string_view table);
  // The tables that are being written. One that is named with a stored schema has an empty name.
  std::vector<std::string> Targets();
  // Whether whatever is compared with this table's columns is a literal, a parameter or the like,
  // which has no affinity of its own.
  [[nodiscard]] bool ComparesOnlyValues(std::string_view table) const;
  // Call when a statement may have ended.
  void Doubt() { trusted_ = nullptr; }

 private:
  std::shared_ptr<const WritingStatement> Describe(sqlite3_stmt* statement);

  sqlite3* db_;
  // Most recently used first.
  std::vector<std::shared_ptr<const WritingStatement>> parsed_;
  // Is known to be the first of them, so that a long text is not compared for every row.
  sqlite3_stmt* trusted_ = nullptr;
};

}  // namespace lockgraph::rows
