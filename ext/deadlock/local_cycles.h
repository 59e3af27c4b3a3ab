#pragma once

// Cycles within one site, which the site resolves by itself: victims first, then reordering, then
// grants.

#include <vector>

#include "core/queue.h"
#include "lock/graph_latched.h"

namespace lockgraph::deadlock {

// Resolves the cycles through one wait at its site. Returns whether it reordered a queue.
bool ResolveThrough(const GraphLatched& latched, Method method, TxnId node, RequestId wait);

// Resolves every cycle at each site that is up.
void ResolveEverySite(const GraphLatched& latched, Method method);

// Copies the site's queues that have waiters.
std::vector<Queue> CopyQueuesAt(const GraphLatched& latched, SiteId site);

// Puts a queue's waiters in this order, and grants what that allows.
void ApplyOrder(const GraphLatched& latched, SiteId site, std::string_view name,
                std::span<const RequestId> order);

}  // namespace lockgraph::deadlock
