#pragma once

// Aborting a transaction for a deadlock, found or prevented.

#include <span>

#include "core/queue.h"
#include "deadlock/history.h"
#include "lock/graph_latched.h"

namespace lockgraph::deadlock {

// The edge's waiting request, while it waits.
const Request* FindWaitOf(const GraphLatched& latched, const WaitEdge& edge);

// Reaps any node on these edges that is gone, so that nobody is aborted for a dead one's sake.
// Returns whether there was one, in which case the edges are stale.
bool ReapAlong(const GraphLatched& latched, std::span<const WaitEdge> edges);

// The edges must still stand.
DeadlockPath DescribePath(const GraphLatched& latched, std::span<const WaitEdge> edges);

// Aborts `victim`, with the path in its error, and records it.
void AbortVictim(const GraphLatched& latched, const Txn& victim, Cause cause, Deadlock deadlock);

}  // namespace lockgraph::deadlock
