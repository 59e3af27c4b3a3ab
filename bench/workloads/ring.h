#pragma once

#include "managers/manager.h"

namespace lockgraph::bench {

struct RingResult {
  // From the request that closes the ring until the first victim has its error. NaN where a victim
  // was chosen before there was a cycle.
  double microseconds;
  double victims;
};

// Each member, a blocked process, holds one name and waits for the next one's. One result for each
// time that the ring is formed.
std::vector<RingResult> RunRings(std::size_t members, std::size_t repeats, Manager& manager);

// The same with named transactions, all played by one connection, so that it can be very long.
RingResult RunNamedRing(std::size_t members);

}  // namespace lockgraph::bench
