#pragma once

#include <cstdint>

#include "lock/session.h"

namespace lockgraph::space {

// Numbers for a monitoring system, of one instant. The counts outlast the last connection.
struct Metrics {
  table::Totals totals;
  table::WaitHistogram wait_times;
  std::int64_t connections = 0;
  std::int64_t named_transactions = 0;
  std::int64_t in_doubt = 0;
  std::int64_t names = 0;
  std::int64_t waiting = 0;
  std::int64_t oldest_wait_us = 0;
  std::int64_t used_bytes = 0;
  std::int64_t limit_bytes = 0;
};

// Reaps the dead first. The session itself is not counted.
Metrics ReadMetrics(Session& session);

}  // namespace lockgraph::space
