#pragma once

// A transaction's changes as bytes, and the marks that tell which files have them.
//
// A segment is a Row of Rows. The first is a table's name and the SQL of each slot. The second has
// the slot and the collation of each part of its identity. Each later one is a change: the old row,
// the new row and the AUTOINCREMENT counter.

#include <deque>
#include <string_view>

#include "core/write_set.h"
#include "rows/tables/table.h"

namespace lockgraph::rows {

// With a new mark.
WriteSet MakeWriteSet(const std::deque<Change>& changes);

// These need a write transaction on the file's private connection.
void ApplySegment(File& file, std::string_view bytes);
bool HasMark(File& file, std::int64_t mark);
// Also removes the marks of this space that are not among `live`.
void StoreMark(File& file, std::int64_t mark, const std::vector<std::int64_t>& live);

}  // namespace lockgraph::rows
