#pragma once

// Turns the values of an INSERT or UPDATE into the row that SQLite would store. It has SQLite do
// that, in an empty copy of the table in memory: affinity, defaults, NOT NULL, CHECK, STRICT and
// generated columns are all SQLite's own, and so are their errors.

#include <optional>

#include "rows/sql/definition.h"
#include "rows/sql/query.h"

namespace lockgraph::rows {

// A value for each of Definition::Width() slots. Nothing stands for the column's default.
using Draft = boost::container::small_vector<std::optional<Value>, 8>;

class Evaluator {
 public:
  Evaluator(const Definition& definition, sqlite3* application);

  // `replaces` is OR REPLACE, under which a NULL in a NOT NULL column becomes the default.
  Row Evaluate(const Draft& draft, bool replaces);

 private:
  [[nodiscard]] bool IsStoredAsItIs(const Draft& draft) const;
  void Open();
  Row Store(const Draft& draft, bool replaces);
  Query PrepareInsert(const Draft& draft, bool replaces);
  [[nodiscard]] std::string InsertSql(const Draft& draft, bool replaces) const;

  const Definition& definition_;
  sqlite3* application_;
  bool computes_;
  store::Database db_;
  QueryCache queries_;
};

}  // namespace lockgraph::rows
