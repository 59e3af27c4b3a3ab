#pragma once

// Philosophers and their half edges in the side file. The graph latch guards all of it.

#include <string_view>

#include "core/dining.h"
#include "table/list.h"

namespace lockgraph::table {

struct Philosopher {
  HashLink<Philosopher> by_name;
  Links<Philosopher> of_space;
  List<Half> halves;
  SiteId site = kLocalSite;
  Diner diner;
  std::uint32_t remote_edges = 0;
  // The host whose silence or restart ended its last request, if any did.
  HostId stranded_by = kThisHost;
  // While it is hungry or eating, the own transaction of the connection that asked.
  TxnId patron = 0;
  // The connection to wake when it may eat.
  Ref<Slot> sleeper;
  // When a neighbour, or one behind it, last found its connection alive.
  mutable std::int64_t checked_ns = 0;
  Label name;
};

struct Half {
  HashLink<Half> by_names;
  Links<Half> of_owner;
  Links<Half> in_outbox;
  Ref<Philosopher> owner;
  // The protocol reads only its name and its site.
  Ref<Philosopher> neighbour;
  // In place of `neighbour`, where that sits on another host.
  Ref<RemoteEdge> remote;
  HalfEdge state;
  // Its owner was named first when the edge was laid.
  Flag first = false;
};

// What a half has besides, where its twin is on another host. It outlives the half until the agent
// has said goodbye.
struct RemoteEdge {
  HashLink<RemoteEdge> by_names;
  Links<RemoteEdge> of_space;
  Links<RemoteEdge> in_news;
  Ref<Half> half;
  HostId host = kThisHost;
  Flag has_news = false;
  // The side file in which the neighbour sits.
  std::uint64_t their_table = 0;
  Handshake handshake;
  Label owner;
  Label neighbour;
  Label neighbour_site;
};

inline auto RemoteEdges(const GraphGuard& latched) {
  return ListView<&RemoteEdge::of_space>(latched, latched.header().dining.remote_edges);
}
inline auto RemoteNews(const GraphGuard& latched) {
  return ListView<&RemoteEdge::in_news>(latched, latched.header().dining.remote_news);
}
inline auto Philosophers(const GraphGuard& latched) {
  return ListView<&Philosopher::of_space>(latched, latched.header().dining.philosophers);
}
inline auto HalvesOf(const GraphGuard& latched, const Philosopher& philosopher) {
  return ListView<&Half::of_owner>(latched, philosopher.halves);
}
inline auto Outbox(const GraphGuard& latched) {
  return ListView<&Half::in_outbox>(latched, latched.header().dining.outbox);
}

const Philosopher* FindPhilosopher(const GraphGuard& latched, std::string_view name);
const Half* FindHalf(const GraphGuard& latched, std::string_view owner, std::string_view neighbour);
const RemoteEdge* FindRemoteEdge(const GraphGuard& latched, std::string_view owner,
                                 std::string_view neighbour, HostId host);
// The other half of an edge within this host.
const Half& TwinOf(const GraphGuard& latched, const Half& half);

// These leave their step open.

const Philosopher& AddPhilosopher(const GraphGuard& latched, std::string_view name, SiteId site);
// It must have no halves left.
void RemovePhilosopher(const GraphGuard& latched, const Philosopher& philosopher);
// Adds both halves, blank, and returns the first one's.
const Half& AddHalves(const GraphGuard& latched, const Philosopher& first,
                      const Philosopher& second);
// Adds it with its half, blank.
const RemoteEdge& AddRemoteEdge(const GraphGuard& latched, const Philosopher& owner,
                                std::string_view neighbour, HostId host, bool first);
void RemoveHalf(const GraphGuard& latched, const Half& half);
void NoteNews(const GraphGuard& latched, const RemoteEdge& edge);
// Frees one that has no half.
void ClearNews(const GraphGuard& latched, const RemoteEdge& edge);
// A half with a twin here is in the outbox exactly while its state is `unheard`.
void SetHalfState(const GraphGuard& latched, const Half& half, const HalfEdge& state);

}  // namespace lockgraph::table
