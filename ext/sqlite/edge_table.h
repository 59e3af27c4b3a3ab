#pragma once

#include <string_view>
#include <vector>

#include "graph/resolve.h"
#include "sqlite/connection.h"
#include "sqlite/values.h"

namespace lockgraph::sqlite {

// A wait-for graph from one of the user's tables.
struct EdgeTable {
  // In order of first appearance, each as it was first written.
  std::vector<Cell> nodes;
  std::vector<graph::Arc> arcs;
};

// Reads the first two columns of a table or view as waiter and blocker.
EdgeTable ReadEdgeTable(Connection& connection, std::string_view name);

}  // namespace lockgraph::sqlite
