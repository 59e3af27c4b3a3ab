#pragma once

// What the dining calls and the agent do about neighbours on other hosts.

#include <string_view>

#include "space/far_edges.h"

namespace lockgraph::space {

// Finds `other` by asking the hosts. `first` says that `own` was named first. No latch may be held.
bool AddFarConflict(Session& session, std::string_view own, std::string_view other, bool first);

// These need the graph latch.

// Raises `site_down` where a neighbour's host is out of reach, or has forgotten the fork.
void CheckFarEdges(Session& session, const table::Philosopher& philosopher);
// Raises `site_down` where that has ended its last request.
void CheckNotStranded(Session& session, const table::Philosopher& philosopher);
// Removes this host's edges to `name@host`, and says whether there were any.
bool CutFarEdgesTo(Session& session, std::string_view full_name);

// For the agent, with no latch held.

void AnswerWhereSeated(Session& session, std::string_view name, protocol::wire::Reply& reply);
// Neighbours on other hosts cannot see a death here, so the agent looks for them.
void ExcuseForOtherHosts(Session& session);

}  // namespace lockgraph::space
