#pragma once

// What a connection has the agent send to other hosts.

#include <map>
#include <vector>

#include "lock/graph_latched.h"
#include "protocol/wire.h"

namespace lockgraph::hosts {

// For the detectors. Where there is no agent or no room, a sweep makes up for the letter. One to
// this host is for the agent itself.
void PostLetter(const GraphLatched& latched, HostId to, const wire::Letter& letter);

// A host that does not answer in time gets a reply with the cause kSiteDown. For this host, its
// agent answers.
std::map<HostId, wire::Reply> AskHosts(Session& session, HostSet hosts, wire::Question question);
// Raises the reply's error.
wire::Reply AskHost(Session& session, HostId host, const wire::Question& question);

// Waits until the hosts have acted on what this connection gave up, so that once a call has
// returned, every host sees it. A host that does not answer finds out from the lease.
void AwaitHosts(Session& session);

// These two are for the agent.

struct Posted {
  HostId to = kThisHost;
  TxnId sender = 0;
  wire::Letter letter;
};
std::vector<Posted> TakeOutbox(const GraphLatched& latched);
void HandOverReply(const GraphLatched& latched, TxnId asker, const wire::Reply& reply);

}  // namespace lockgraph::hosts
