#pragma once

// Carrying out what a detector has decided about a cycle over several sites. The cycle is hearsay,
// and may have dissolved since.

#include <string>

#include "lock/graph_latched.h"
#include "protocol/detector.h"

namespace lockgraph::deadlock {

// A node's name, or its number where it has ended.
std::string NameOfNode(const GraphLatched& latched, TxnId node);

// Aborts the first link's waiter, and records what finding the cycle has cost.
void AbortFirstWaiter(const GraphLatched& latched, const protocol::Action& action);

// Moves the first link's wait just ahead of the request that blocks it.
void PassFirstBlocker(const GraphLatched& latched, const protocol::Action& action);

}  // namespace lockgraph::deadlock
