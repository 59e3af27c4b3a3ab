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

// Each has the locks and queues of that host's own sites, and the transactions that it knows. This
// host comes first. One with too many locks leaves them out, or raises `limit` if that leaves
// nothing.
std::vector<HostSnapshot> GatherSnapshots(Session& session, Parts part);

struct RemoteWait {
  TxnId txn = 0;
  std::string site;
  std::string name;
  Mode mode = Mode::kX;
  std::int64_t since_us = 0;
  // As the home told when the wait began. Empty until it has answered.
  std::string in_the_way;
};
// The waits of this host's transactions at the sites of others.
std::vector<RemoteWait> ReadRemoteWaits(Session& session);

// This host's answer.
std::string PackOwnSnapshot(Session& session, Parts part);

}  // namespace lockgraph::space
