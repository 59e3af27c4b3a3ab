#pragma once

#include "managers/catalog.h"

namespace lockgraph::bench {

// Lock and unlock with no one in the way, by one process on one core.
struct Pairs {
  int names = 1000;  // Taken in turn.
  int held = 0;      // Other names, which a second client holds throughout.
  int rounds = 50;
  double seconds = 0.02;  // For each contender in each round.

  [[nodiscard]] Capacity capacity() const { return {2, static_cast<std::size_t>(held) + 1}; }
};

// One row for each contender, of which the first must be the floor.
Table MeasurePairs(const Pairs& pairs, const std::vector<Contender>& contenders);

}  // namespace lockgraph::bench
