#pragma once

// A run cannot end before the runs that its command starts, but the wait-for graph has no edge for
// that. lock_join() would not do: it would make two nested runs that queue for one name a cycle.
// So a nested run holds `run:inside:<txn>` for each run around it while it waits, and searches the
// graph with those edges added. Of the nested runs on a cycle, the youngest gives up.

#include <string>

#include "run/grant.h"

namespace lockgraph::cli {

// Waits for the lock that `wanted` describes, and returns the token.
std::string AcquireForRun(SqlLocks& locks, const Grant& wanted, const std::string& timeout_ms,
                          std::int64_t deadline_ns);

}  // namespace lockgraph::cli
