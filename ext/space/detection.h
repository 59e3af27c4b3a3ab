#pragma once

// When the configured way of dealing with deadlocks runs. A cycle can only form where a request
// waits or goes ahead of a waiter, so checking there misses none.

#include <optional>
#include <string>
#include <vector>

#include "space/session.h"
#include "table/queues.h"

namespace lockgraph::space {

// Call under the graph latch after Ask() has queued a request or let it go ahead of a waiter. Any
// request or transaction may be gone afterwards.
void CheckNewEdges(Session& session, const table::Answer& answer);

// Checks every wait, then grants what is due. Needs the graph latch.
void RecheckEveryWait(Session& session);

// One round, whatever `detect` says. Returns its victims.
std::vector<std::string> DetectNow(Session& session, std::optional<Method> method);

}  // namespace lockgraph::space
