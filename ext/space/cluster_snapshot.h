#pragma once

// The snapshots of all hosts. Each is of one instant, but not the same one.

#include <optional>
#include <string>
#include <vector>

#include "lock/session.h"
#include "space/snapshot.h"

namespace lockgraph::space {

struct HostSnapshot {
  std::string host;
  // Empty where the host did not answer.
  std::optional<Snapshot> snapshot;
};

// Each has the locks or the queues of that host's own sites. This host comes first.
std::vector<HostSnapshot> GatherSnapshots(Session& session, Parts part);

// This host's answer.
std::string PackOwnSnapshot(Session& session, Parts part);

}  // namespace lockgraph::space
