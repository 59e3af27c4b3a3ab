#pragma once

// Another database's waits, from the rows of a table or of a file.

#include <functional>
#include <string>
#include <vector>

#include "dumps/columns.h"
#include "graph/resolve.h"

namespace lockgraph::dumps {

struct Row {
  // NULL is empty, and a row may be shorter than the header.
  std::vector<std::string> cells;
  // Which cells are SQL numbers. A file has none.
  std::vector<bool> is_number;
  // In a file, for messages.
  std::size_t line = 0;
};

// Fills in the next row, and says whether there was one. The first has the columns' names.
using NextRow = std::function<bool(Row&)>;

struct Dump {
  struct Node {
    std::string name;
    // Whether it was first written as an SQL number.
    bool is_number = false;
  };
  // In order of first appearance.
  std::vector<Node> nodes;
  std::vector<graph::Arc> arcs;
};

// Raises `invalid` wherever a guess could hide a deadlock.
Dump ReadDump(const NextRow& next_row, const Choice& choice);

// Two ids that differ only in letter case or a final full stop, and so may be one mistyped.
std::optional<std::pair<std::string, std::string>> FindLookAlikes(const Dump& dump);

// What a snapshot marks.
struct Marks {
  explicit Marks(const Dump& dump);
  [[nodiscard]] bool OnCycle(std::size_t node) const { return group[node] != 0; }
  [[nodiscard]] bool OnCycle(const graph::Arc& arc) const {
    return OnCycle(arc.waiter) && group[arc.waiter] == group[arc.blocker];
  }

  // For each node. Groups count from 1.
  std::vector<std::size_t> group;
  std::vector<bool> victim;
};

// Graphviz text, in the style of graph::WaitGraphDot.
std::string DumpDot(const Dump& dump);

}  // namespace lockgraph::dumps
