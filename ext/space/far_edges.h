#pragma once

// Edges between a philosopher here and one on another host. All of this needs the graph latch.
//
// The step that changes such an edge also marks it as news, and the agent reports what is marked.
// So neither a death nor a full table loses a fork.

#include <string>
#include <string_view>

#include "protocol/pact.h"
#include "space/session.h"
#include "table/philosophers.h"

namespace lockgraph::space {

using table::FarEdge;

// Another host's philosopher, as that host has described it.
struct FarSeat {
  std::string name;
  HostId host = kThisHost;
  std::string site;
  std::uint64_t table = 0;
};

// Stands for this side file. Never 0.
std::uint64_t TableId(const Session& session);
// `name@host`.
std::string NeighbourName(const Session& session, const FarEdge& edge);
bool HasFarEdgesTo(Session& session, HostId host);
// An edge of this philosopher that is lost, or whose host cannot be reached.
const FarEdge* FindBrokenEdge(Session& session, const table::Philosopher& philosopher);

// Each of these ends its step.

// Adds the edge, or revives it where it is lost. It is laid once the two hosts have spoken.
const FarEdge& OpenFarEdge(Session& session, const table::Philosopher& owner, const FarSeat& other,
                           bool first);
// The owner may then begin to eat.
void CutFarEdge(Session& session, const FarEdge& edge);
void TendFarEdge(Session& session, const FarEdge& edge);
void LayFarEdgeAgain(Session& session, const FarEdge& edge);
void ReceiveFarNote(Session& session, const FarEdge& edge, const protocol::ForkNote& note);

// For the agent.
protocol::wire::Edge ReportFarEdge(Session& session, const FarEdge& edge);
// Returns the answer, where the report is for a half that is not here.
std::optional<protocol::wire::Edge> HearFarEdge(Session& session, HostId host,
                                                const protocol::wire::Edge& report);

}  // namespace lockgraph::space
