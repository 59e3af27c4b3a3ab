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
  std::uint32_t far_edges = 0;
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
  Ref<FarEdge> far;
  HalfEdge state;
  // Its owner was named first when the edge was laid.
  Flag first = false;
};

// What a half has besides, where its twin is on another host. It outlives the half until the agent
// has said goodbye.
struct FarEdge {
  HashLink<FarEdge> by_names;
  Links<FarEdge> of_space;
  Links<FarEdge> in_news;
  Ref<Half> half;
  HostId host = kThisHost;
  Flag has_news = false;
  // The side file in which the neighbour sits.
  std::uint64_t their_table = 0;
  Pact pact;
  Label owner;
  Label neighbour;
  Label neighbour_site;
};

inline auto FarEdges(Actor& actor) {
  return ListView<&FarEdge::of_space>(actor, actor.header().dining.far_edges);
}
inline auto FarNews(Actor& actor) {
  return ListView<&FarEdge::in_news>(actor, actor.header().dining.far_news);
}
inline auto Philosophers(Actor& actor) {
  return ListView<&Philosopher::of_space>(actor, actor.header().dining.philosophers);
}
inline auto HalvesOf(Actor& actor, const Philosopher& philosopher) {
  return ListView<&Half::of_owner>(actor, philosopher.halves);
}
inline auto Outbox(Actor& actor) {
  return ListView<&Half::in_outbox>(actor, actor.header().dining.outbox);
}

const Philosopher* FindPhilosopher(Actor& actor, std::string_view name);
const Half* FindHalf(Actor& actor, std::string_view owner, std::string_view neighbour);
const FarEdge* FindFarEdge(Actor& actor, std::string_view owner, std::string_view neighbour,
                           HostId host);
// The other half of an edge within this host.
const Half& TwinOf(Actor& actor, const Half& half);

// These leave their step open.

const Philosopher& AddPhilosopher(Actor& actor, std::string_view name, SiteId site);
// It must have no halves left.
void RemovePhilosopher(Actor& actor, const Philosopher& philosopher);
// Adds both halves, blank, and returns the first one's.
const Half& AddHalves(Actor& actor, const Philosopher& first, const Philosopher& second);
// Adds it with its half, blank.
const FarEdge& AddFarEdge(Actor& actor, const Philosopher& owner, std::string_view neighbour,
                          HostId host, bool first);
void RemoveHalf(Actor& actor, const Half& half);
void NoteNews(Actor& actor, const FarEdge& edge);
// Frees one that has no half.
void ClearNews(Actor& actor, const FarEdge& edge);
// A half with a twin here is in the outbox exactly while its state is `unheard`.
void SetHalfState(Actor& actor, const Half& half, const HalfEdge& state);

}  // namespace lockgraph::table
