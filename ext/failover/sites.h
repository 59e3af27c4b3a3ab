#pragma once

// Failover sites in this host's table.

#include <string_view>

#include "lock/graph_latched.h"

namespace lockgraph::failover {

// Adds it, with no home, where it is new. kNoSite where another kind of site has the name, or there
// is no room. No latch may be held.
SiteId KnowSite(Session& session, std::string_view name);

// For a site that this host does not serve. With kThisHost, no other host does.
void PointAtHome(const GraphLatched& latched, SiteId id, HostId home, bool up);

// Begins to grant there. The other hosts' holds must be in the table.
void Serve(const GraphLatched& latched, SiteId id);

// For a site that is gone from etcd. Leaves it, as down, while something here still names it. No
// latch may be held.
void ForgetSite(Session& session, SiteId site);

}  // namespace lockgraph::failover
