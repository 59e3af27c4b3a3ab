#pragma once

// The rounds of deadlock detection that only the agent can begin, as they need other hosts to
// begin some too, or state that outlasts a call.

#include <functional>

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
  // Now and then searches from every wait, which makes up for any message that was lost.
  void Tick();

 private:
  HostSet HostsToTell(const GraphLatched& latched, HostId from, TxnId node);

  Session& session_;
  Send send_;
  std::size_t begun_this_tick_ = 0;
  std::int64_t next_sweep_ns_ = 0;
};

// The proxies that wound-wait would wound now.
std::vector<const Txn*> ProxiesInOldersWay(const GraphLatched& latched);

}  // namespace lockgraph::cluster
