#pragma once

// Most waits are for one holder, who waits for one holder or not at all. Such a chain can be
// followed in place, with no copy of the graph.

#include "lock/graph_latched.h"

namespace lockgraph::deadlock {

// Deals with any cycle through this wait within its site, as the general search would. Returns
// false where the way branches, and that search is needed.
bool ResolveSimpleChain(const GraphLatched& latched, Method method, const Request& start);

}  // namespace lockgraph::deadlock
