#pragma once

// SQLite's conversions between text and numbers, done by SQLite.

#include "rows/sql/definition.h"
#include "rows/sql/query.h"

namespace lockgraph::rows {

// Whether comparing the value with a column of this affinity may convert it.
constexpr bool MayConvert(int type, Affinity affinity) {
  if (type == SQLITE_TEXT) return IsNumeric(affinity);
  return affinity == Affinity::kText && (type == SQLITE_INTEGER || type == SQLITE_FLOAT);
}

// Its results last as long as it does.
class Converter {
 public:
  Value Convert(sqlite3_value* value, Affinity affinity);
  // `queries` must be for `db`, which can be any connection.
  Value Convert(const Value& value, Affinity affinity, QueryCache& queries, sqlite3* db);

 private:
  struct Free {
    void operator()(sqlite3_value* value) const { sqlite3_value_free(value); }
  };

  std::vector<std::unique_ptr<sqlite3_value, Free>> copies_;
};

}  // namespace lockgraph::rows
