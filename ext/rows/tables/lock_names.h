#pragma once

// The names of a table's locks. Keys that SQLite counts as equal get one name. Unequal ones may
// share a name, such as 7 and '7' in a column with no type, which only locks more than is needed.

#include <string>

#include "rows/sql/definition.h"

namespace lockgraph::rows {

// What follows `row:<schema>.<table>:` for the first values of an index. That is the values alone
// for the whole primary key, and else has the columns too, as in `city=Bandung`.
std::string KeyName(const Definition& table, const Index& index, const Values& values);
// The same for a row's first `count` values in the index.
std::string KeyName(const Definition& table, const Index& index, const Row& row, std::size_t count);
// By its primary key, or by its rowid where that has a NULL.
std::string RowName(const Definition& table, const Row& row);

}  // namespace lockgraph::rows
