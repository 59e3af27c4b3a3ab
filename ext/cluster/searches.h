#pragma once

// The rounds of deadlock detection that only the agent can begin, as they need other hosts to
// begin some too, or state that outlasts a call.

#include <functional>

#include "cluster/pacer.h"
#include "cluster/peer.h"
#include "lock/graph_latched.h"

namespace lockgraph::cluster {

// No latch may be held in its calls.
class Searches {
 public:
  using Send = std::function<void(HostId, const wire::Search&)>;

  Searches(Session& session, Send send) : session_(session), send_(std::move(send)) {}

  // One from this host has been begun here already.
  void On(HostId from, const wire::Search& search);
  // Now and then *sweeps*: gathers every host's graph, to make up for searches that were cut short.
  // While nothing changes, it seldom does.
  void Tick();

 private:
  HostSet HostsToTell(const GraphLatched& latched, HostId from, TxnId node);
  void Sweep(const GraphLatched& latched);

  Session& session_;
  Send send_;
  std::size_t begun_this_tick_ = 0;
  Pacer pacer_{os::kSecondNs};
  // The last wait, the changes to sites, and the hosts within reach, at the last sweep.
  std::tuple<std::uint64_t, std::uint64_t, HostSet> swept_;
  std::int64_t next_idle_sweep_ns_ = 0;
};

// The proxies that wound-wait would wound now.
std::vector<const Txn*> ProxiesInOldersWay(const GraphLatched& latched);

}  // namespace lockgraph::cluster
