#pragma once

// The setting `turn_ms`. Where more processes want a name than there are cores, each hand-over is a
// context switch. So a connection that keeps coming straight back for one name may keep it between
// its release and its next request, until its turn is over. The hold is then parked, as turns.h
// describes, and already has its next token.

#include <cstdint>

#include "lock/graph_latched.h"

namespace lockgraph::lock {

constexpr std::int64_t kLongestShortTurnNs = 100 * os::kMillisecondNs;

// Whether a request made now follows the last release closely enough to earn a turn.
bool CameStraightBack(const Session& session);

// After a grant. With any other hold there is no turn, or each further request would renew it.
void BeginTurn(Session& session);

// In place of releasing an exclusive hold that has waiters. Says whether it did.
bool KeepForTurn(Session& session);

// Returns the token where this asks for the hold that was kept, and otherwise 0.
Token ResumeTurn(Session& session, const LockSpec& lock);

// The time until the turn of the name's first holder is over, or 0 where it has none.
std::int64_t TurnLeftNs(const GraphLatched& latched, const Resource& resource);

}  // namespace lockgraph::lock
