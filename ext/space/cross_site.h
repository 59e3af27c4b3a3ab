#pragma once

// Runs the detectors' protocols between the sites of a space. Each call comes under the graph
// latch, after every cycle within one site has been dealt with.

#include "space/session.h"

namespace lockgraph::space {

// Looks for cycles over several sites through one wait of a node that others may be waiting for.
// The wait may have ended already.
void DetectAcrossSites(Session& session, Method method, TxnId node, RequestId wait);

// One round over every wait.
void DetectAllAcrossSites(Session& session, Method method);

}  // namespace lockgraph::space
