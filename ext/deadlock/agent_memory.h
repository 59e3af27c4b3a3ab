#pragma once

#include <any>
#include <map>
#include <string>
#include <unordered_map>

#include "lock/session.h"
#include "protocol/detector.h"

namespace lockgraph::deadlock {

// What the agent keeps between calls, as messages between hosts are always under way.
struct AgentMemory {
  std::map<SiteId, protocol::DetectorState> detectors;
  // Of transactions that are not in this space.
  std::unordered_map<TxnId, std::string> foreign_names;
};
// Only for the agent's session, to which it is attached.
inline AgentMemory& MemoryOf(const Session& agent) {
  return *std::any_cast<AgentMemory*>(agent.attachment);
}

}  // namespace lockgraph::deadlock
