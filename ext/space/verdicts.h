#pragma once

// Carrying out what a detector has decided about a cycle over several sites. The cycle is hearsay,
// and may have dissolved since. Needs the graph latch.

#include <string>

#include "protocol/detector.h"
#include "space/session.h"

namespace lockgraph::space {

// A node's name, or its number where it has ended.
std::string NameOfNode(Session& session, TxnId node);

// Aborts the first link's waiter, and records what finding the cycle has cost.
void AbortFirstWaiter(Session& session, const protocol::Action& action);

// Moves the first link's wait just ahead of the request that blocks it.
void PassFirstBlocker(Session& session, const protocol::Action& action);

}  // namespace lockgraph::space
