#pragma once

// Runs the detectors' protocols between the sites of a space. Each call comes under the graph
// latch, after every cycle within one site has been dealt with.

#include <map>
#include <span>
#include <string>
#include <unordered_map>

#include "lock/graph_latched.h"
#include "protocol/detector.h"
#include "protocol/envelope.h"
#include "protocol/wire.h"

namespace lockgraph::deadlock {

// Looks for cycles over several sites through these waits of a node that others may be waiting
// for. The waits may have ended already.
void DetectAcrossSites(const GraphLatched& latched, Method method, TxnId node,
                       std::span<const RequestId> waits);

// One round over every wait.
void DetectAllAcrossSites(const GraphLatched& latched, Method method);

// The centralized detector's round, where `collect_ms` has put one off for long enough.
void CollectIfDue(const GraphLatched& latched);

// A round from the node's waits in this space, or with 0 from every wait.
// Returns false where it has gathered every graph instead, so that no other host need search.
bool SearchAsAgent(const GraphLatched& latched, const wire::Search& search, bool begun_here);
void TickAsAgent(const GraphLatched& latched);

// For the mailbox.
void ReceiveDetectorMessage(const GraphLatched& latched, const protocol::Envelope& envelope);
std::string DescribeDetectorMessage(const GraphLatched& latched,
                                    const protocol::Envelope& envelope);
// Once no message is under way: frees the detectors' state, and makes up for any that were lost.
void WindUpSearches(const GraphLatched& latched);

}  // namespace lockgraph::deadlock
