#include "rows/sql/affinity.h"

#include <new>

namespace lockgraph::rows {

Value Converter::Convert(sqlite3_value* value, Affinity affinity) {
  if (!MayConvert(sqlite3_value_type(value), affinity)) return Value::Of(value);
  // In place: a copy has no connection, whose mutex SQLite 3.53.4 takes without looking.
  if (IsNumeric(affinity)) sqlite3_value_numeric_type(value);
  sqlite3_value* copy = copies_.emplace_back(sqlite3_value_dup(value)).get();
  if (copy == nullptr) throw std::bad_alloc();
  if (IsNumeric(affinity)) return Value::Of(copy);
  const auto* text = reinterpret_cast<const char*>(sqlite3_value_text(copy));
  if (text == nullptr) throw std::bad_alloc();
  return Value::Text(text);
}

Value Converter::Convert(const Value& value, Affinity affinity, QueryCache& queries, sqlite3* db) {
  if (!MayConvert(value.type, affinity)) return value;
  Query echo = queries.Get(db, "SELECT ?");
  echo.Bind(value).Step();
  return Convert(echo.Raw(0), affinity);
}

}  // namespace lockgraph::rows
