#pragma once

// Runs the detectors' protocols between the sites of a space. Each call comes under the graph
// latch, after every cycle within one site has been dealt with.

#include <map>
#include <span>
#include <string>
#include <unordered_map>

#include "protocol/detector.h"
#include "protocol/envelope.h"
#include "space/session.h"

namespace lockgraph::space {

// Looks for cycles over several sites through these waits of a node that others may be waiting
// for. The waits may have ended already.
void DetectAcrossSites(Session& session, Method method, TxnId node,
                       std::span<const RequestId> waits);

// One round over every wait.
void DetectAllAcrossSites(Session& session, Method method);

// What the agent keeps between calls, as messages between hosts are always under way.
struct AgentMemory {
  std::map<SiteId, protocol::SiteState> detectors;
  // Of transactions that are not in this space.
  std::unordered_map<TxnId, std::string> foreign_names;
};
// A round from the node's waits in this space, or with 0 from every wait.
void SearchAsAgent(Session& session, Method method, TxnId node);
void TickAsAgent(Session& session);

// For the mailbox.
void ReceiveDetectorMessage(Session& session, const protocol::Envelope& envelope);
std::string DescribeDetectorMessage(Session& session, const protocol::Envelope& envelope);
// Once no message is under way: frees the detectors' state, and makes up for any that were lost.
void WindUpSearches(Session& session);

}  // namespace lockgraph::space
