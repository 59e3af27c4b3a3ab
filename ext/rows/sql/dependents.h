#pragma once

// Stored views and triggers name the stored table, so they would miss a transaction's own changes.

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "store/api.h"

namespace lockgraph::rows {

struct Dependent {
  std::string name;
  // The table or view that a statement must name to reach it. For a view, that is itself.
  std::string reached_by;
  bool is_view = false;
};

// Also those that use the table through another view.
std::vector<Dependent> FindDependents(sqlite3* db, const std::string& schema,
                                      const std::string& table);

}  // namespace lockgraph::rows
