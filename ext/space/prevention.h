#pragma once

// Applies wait-die and wound-wait to the table. Needs the graph latch.

#include "space/session.h"

namespace lockgraph::space {

// After this request has queued or gone ahead of a waiter.
void PreventAround(Session& session, Method method, const Request& request);

void PreventEverywhere(Session& session, Method method);

}  // namespace lockgraph::space
