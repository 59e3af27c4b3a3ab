#pragma once

// Cycles within one site, which the site resolves by itself: victims first, then reordering, then
// grants. Needs the graph latch.

#include <vector>

#include "core/queue.h"
#include "space/session.h"

namespace lockgraph::space {

// Resolves the cycles through one wait at its site. Returns whether it reordered a queue.
bool ResolveThrough(Session& session, Method method, TxnId node, RequestId wait);

// Resolves every cycle at each site that is up.
void ResolveEverySite(Session& session, Method method);

// Copies the site's queues that have waiters.
std::vector<Queue> CopyQueuesAt(Session& session, SiteId site);

// Puts a queue's waiters in this order, and grants what that allows.
void ApplyOrder(Session& session, SiteId site, std::string_view name,
                std::span<const RequestId> order);

}  // namespace lockgraph::space
