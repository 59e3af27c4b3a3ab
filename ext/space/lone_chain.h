#pragma once

// Most waits are for one holder, who waits for one holder or not at all. Such a chain can be
// followed in place, with no copy of the graph. Needs the graph latch.

#include "space/session.h"

namespace lockgraph::space {

// Deals with any cycle through this wait within its site, as the general search would. Returns
// false where the way branches, and that search is needed.
bool ResolveLoneChain(Session& session, Method method, const Request& start);

}  // namespace lockgraph::space
