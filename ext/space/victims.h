#pragma once

// Aborting a transaction for a deadlock, found or prevented. Needs the graph latch.

#include <span>

#include "core/queue.h"
#include "space/history.h"
#include "space/session.h"

namespace lockgraph::space {

// The edge's waiting request, while it waits.
const Request* FindWaitOf(Session& session, const WaitEdge& edge);

// Reaps any node on these edges that is gone, so that nobody is aborted for a dead one's sake.
// Returns whether there was one, in which case the edges are stale.
bool ReapAlong(Session& session, std::span<const WaitEdge> edges);

// The edges must still stand.
Path DescribePath(Session& session, std::span<const WaitEdge> edges);

// Aborts `victim`, with the path in its error, and records it.
void AbortVictim(Session& session, const Txn& victim, Cause cause, Deadlock deadlock);

}  // namespace lockgraph::space
