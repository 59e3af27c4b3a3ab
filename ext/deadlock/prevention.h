#pragma once

// Applies wait-die and wound-wait to the table.

#include "lock/graph_latched.h"

namespace lockgraph::deadlock {

// After this request has queued or gone ahead of a waiter.
void PreventAround(const GraphLatched& latched, Method method, const Request& request);

void PreventEverywhere(const GraphLatched& latched, Method method);

}  // namespace lockgraph::deadlock
