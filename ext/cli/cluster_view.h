#pragma once

// What `status` shows of other hosts.

#include <cstdint>
#include <string>
#include <unordered_set>
#include <vector>

#include "lock/session.h"
#include "space/cluster_snapshot.h"

namespace lockgraph::cli {

struct ClusterView {
  // A line for each host.
  std::string hosts;
  // The locks, queues and transactions of all that answered, as if of one space.
  space::Snapshot snapshot;
};
ClusterView ViewCluster(Session& session, std::int64_t now_us);

// The snapshot has the transactions.
std::string DescribeRemoteWaits(const std::vector<space::RemoteWait>& waits,
                                const space::Snapshot& snapshot, std::int64_t now_us);

}  // namespace lockgraph::cli
