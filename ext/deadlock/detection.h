#pragma once

// When the configured way of dealing with deadlocks runs. A cycle can only form where a request
// waits or goes ahead of a waiter, so checking there misses none.

#include <optional>
#include <string>
#include <vector>

#include "lock/graph_latched.h"
#include "table/queues.h"

namespace lockgraph::deadlock {

// Call after Ask() has queued a request or let it go ahead of a waiter. Any
// request or transaction may be gone afterwards.
void CheckNewEdges(const GraphLatched& latched, const table::Answer& answer);

// Checks every wait, then grants what is due.
void RecheckEveryWait(const GraphLatched& latched);

// One round, whatever `detect` says. Returns its victims.
std::vector<std::string> DetectNow(Session& session, std::optional<Method> method);

}  // namespace lockgraph::deadlock
