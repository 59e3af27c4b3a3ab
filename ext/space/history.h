#pragma once

// The recent aborts by a detector or by prevention. Needs the graph latch.

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "space/session.h"

namespace lockgraph::space {

struct PathStep {
  std::string waiter;
  std::string blocker;
  std::string site;
  std::string name;
};

struct Deadlock {
  std::int64_t id = 0;
  std::int64_t at_us = 0;
  Method method = Method::kEdgeChasing;
  std::string victim;
  std::vector<PathStep> path;
  std::int64_t messages = 0;
  std::int64_t latency_us = 0;
  // Empty where it cannot be known.
  std::optional<bool> phantom = false;
};

// Gives it its id and time. A full table keeps no history.
void RecordDeadlock(Session& session, const Deadlock& deadlock);
std::vector<Deadlock> ReadDeadlocks(Session& session);

}  // namespace lockgraph::space
