#pragma once

#include "managers/manager.h"

namespace lockgraph::bench {

// Processes that lock and unlock in a loop, all on one name or each on its own name and core.
struct Turns {
  std::size_t processes;
  bool same_name;
  double seconds;
};

struct TurnsResult {
  double grants_per_second;
  // Grants that went to another process than the one before. A manager that lets the
  // releaser take the name straight back has a high rate and few of these.
  double handovers_per_second;
  // The fewest grants that any process got, over an equal share.
  double least_share;
  // Grants during which another process was seen to hold the name too.
  std::int64_t overlaps;
};

TurnsResult RunTurns(const Turns& turns, Manager& manager);

}  // namespace lockgraph::bench
