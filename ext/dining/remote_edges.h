#pragma once

// Edges between a philosopher here and one on another host.
//
// The step that changes such an edge also marks it as news, and the agent reports what is marked.
// So neither a death nor a full table loses a fork.

#include <string>
#include <string_view>

#include "lock/graph_latched.h"
#include "protocol/handshake.h"
#include "table/philosophers.h"

namespace lockgraph::dining {

using table::RemoteEdge;

// Another host's philosopher, as that host has described it.
struct RemoteSeat {
  std::string name;
  HostId host = kThisHost;
  std::string site;
  std::uint64_t table = 0;
};

// Stands for this side file. Never 0.
std::uint64_t TableId(const Session& session);
// `name@host`.
std::string NeighbourName(const Session& session, const RemoteEdge& edge);
bool HasRemoteEdgesTo(const GraphLatched& latched, HostId host);
// An edge of this philosopher that is lost, or whose host cannot be reached.
const RemoteEdge* FindBrokenEdge(const GraphLatched& latched,
                                 const table::Philosopher& philosopher);

// Each of these ends its step.

// Adds the edge, or revives it where it is lost. It is laid once the two hosts have spoken.
const RemoteEdge& OpenRemoteEdge(const GraphLatched& latched, const table::Philosopher& owner,
                                 const RemoteSeat& other, bool first);
// The owner may then begin to eat.
void CutRemoteEdge(const GraphLatched& latched, const RemoteEdge& edge);
void AdvanceRemoteEdge(const GraphLatched& latched, const RemoteEdge& edge);
void LayRemoteEdgeAgain(const GraphLatched& latched, const RemoteEdge& edge);
void ReceiveRemoteNote(const GraphLatched& latched, const RemoteEdge& edge,
                       const protocol::ForkNote& note);

// For the agent.
protocol::wire::EdgeReport ReportRemoteEdge(const GraphLatched& latched, const RemoteEdge& edge);
// Returns the answer, where the report is for a half that is not here.
std::optional<protocol::wire::EdgeReport> HearRemoteEdge(const GraphLatched& latched, HostId host,
                                                         const protocol::wire::EdgeReport& report);

}  // namespace lockgraph::dining
