#pragma once

// What the dining calls and the agent do about neighbours on other hosts.

#include <string_view>

#include "lock/graph_latched.h"
#include "protocol/wire.h"

namespace lockgraph::dining {

// Finds `other` by asking the hosts. `first` says that `own` was named first.
bool AddRemoteConflict(Session& session, std::string_view own, std::string_view other, bool first);

// Raises `site_down` where a neighbour's host is out of reach, or has forgotten the fork.
void CheckRemoteEdges(const GraphLatched& latched, const table::Philosopher& philosopher);
// Raises `site_down` where that has ended its last request.
void CheckNotStranded(const GraphLatched& latched, const table::Philosopher& philosopher);
// Removes this host's edges to `name@host`, and says whether there were any.
bool CutRemoteEdgesTo(const GraphLatched& latched, std::string_view full_name);

// For the agent, with no latch held.

void AnswerWhereSeated(Session& session, std::string_view name, protocol::wire::Reply& reply);
// Neighbours on other hosts cannot see a death here, so the agent looks for them.
void ExcuseForOtherHosts(Session& session);

}  // namespace lockgraph::dining
