#pragma once

// Chooses how to search a table, and turns SQLite's arguments into the search's key.
//
// SQLite checks every constraint again, so a search may give too many rows but never too few.

#include <span>
#include <vector>

#include "rows/sql/affinity.h"
#include "rows/tables/table.h"

namespace lockgraph::rows {

struct Plan {
  // The arguments are its key, and then the value of `for_update`.
  const Access* access = nullptr;
  // The same for whole rows, which a write needs.
  const Access* whole = nullptr;
  // The argument that is a whole IN list, if one is.
  int list = -1;
  bool has_flag = false;
  bool is_unique = false;

  bool operator==(const Plan&) const = default;
};

// `flag_column` is `for_update`.
Plan ChoosePlan(Table& table, const Definition& definition, int flag_column,
                sqlite3_index_info& info);

// NOLINTNEXTLINE(bugprone-exception-escape): moving a small_vector allocates nothing.
struct Search {
  const Access* access;
  KeyValues key;
};

// The searches for one call of xFilter.
class Searches {
 public:
  // What it may have to ask, at a cost.
  class Doubts {
   public:
    virtual ~Doubts() = default;
    // Whether the values come from expressions with no affinity.
    virtual bool HasPlainValues() = 0;
    // Whether any row has text in the first column of the order.
    virtual bool HasText(const Access& access) = 0;
  };

  void Make(Table& table, const Access& access, int list, std::span<sqlite3_value*> arguments,
            Doubts& doubts);
  // Null after the last.
  const Search* Next() { return next_ < searches_.size() ? &searches_[next_++] : nullptr; }

 private:
  boost::container::small_vector<Search, 1> searches_;
  std::size_t next_ = 0;
  Converter converter_;
  std::vector<Row> listed_;
};

}  // namespace lockgraph::rows
