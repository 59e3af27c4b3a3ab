#include "table/philosophers.h"

#include "table/hash_table.h"

namespace lockgraph::table {
namespace {

auto PhilosophersByName(Actor& actor) {
  return HashView<&Philosopher::by_name>(actor, actor.header().dining.by_name);
}
auto HalvesByNames(Actor& actor) {
  return HashView<&Half::by_names>(actor, actor.header().dining.halves);
}

auto FarEdgesByNames(Actor& actor) {
  return HashView<&FarEdge::by_names>(actor, actor.header().dining.far_by_names);
}

std::uint64_t HashOfPair(Actor& actor, std::string_view owner, std::string_view neighbour) {
  return Hash(actor.header(), owner, Hash(actor.header(), neighbour));
}

const Half& AddHalf(Actor& actor, const Philosopher& owner, const Philosopher& neighbour,
                    bool first) {
  Half& half = New<Half>(actor, actor.header().arena);
  half.owner = actor.RefOf(owner);
  half.neighbour = actor.RefOf(neighbour);
  half.first = first;
  HalvesByNames(actor).Insert(half, HashOfPair(actor, owner.name.view(), neighbour.name.view()));
  HalvesOf(actor, owner).Append(half);
  return half;
}

}  // namespace

const Philosopher* FindPhilosopher(Actor& actor, std::string_view name) {
  return PhilosophersByName(actor).Find(
      Hash(actor.header(), name), [&](const Philosopher& it) { return it.name.view() == name; });
}

const Half* FindHalf(Actor& actor, std::string_view owner, std::string_view neighbour) {
  return HalvesByNames(actor).Find(HashOfPair(actor, owner, neighbour), [&](const Half& half) {
    return actor[half.owner].name.view() == owner && actor[half.neighbour].name.view() == neighbour;
  });
}

const FarEdge* FindFarEdge(Actor& actor, std::string_view owner, std::string_view neighbour,
                           HostId host) {
  return FarEdgesByNames(actor).Find(HashOfPair(actor, owner, neighbour), [&](const FarEdge& it) {
    return it.host == host && it.owner.view() == owner && it.neighbour.view() == neighbour;
  });
}

const Half& TwinOf(Actor& actor, const Half& half) {
  const Half* twin =
      FindHalf(actor, actor[half.neighbour].name.view(), actor[half.owner].name.view());
  if (twin == nullptr) actor.file().FailDamaged();
  return *twin;
}

const Philosopher& AddPhilosopher(Actor& actor, std::string_view name, SiteId site) {
  PhilosophersByName(actor).MakeRoom();
  auto& philosopher = New<Philosopher>(actor, actor.header().arena);
  philosopher.name = Label::Of(name);
  philosopher.site = site;
  PhilosophersByName(actor).Insert(philosopher, Hash(actor.header(), name));
  Philosophers(actor).Append(philosopher);
  return philosopher;
}

void RemovePhilosopher(Actor& actor, const Philosopher& philosopher) {
  PhilosophersByName(actor).Remove(philosopher);
  Philosophers(actor).Remove(philosopher);
  Delete(actor, actor.header().arena, philosopher);
}

const Half& AddHalves(Actor& actor, const Philosopher& first, const Philosopher& second) {
  // Once for each half.
  HalvesByNames(actor).MakeRoom();
  HalvesByNames(actor).MakeRoom();
  AddHalf(actor, second, first, false);
  return AddHalf(actor, first, second, true);
}

const FarEdge& AddFarEdge(Actor& actor, const Philosopher& owner, std::string_view neighbour,
                          HostId host, bool first) {
  FarEdgesByNames(actor).MakeRoom();
  Half& half = New<Half>(actor, actor.header().arena);
  auto& edge = New<FarEdge>(actor, actor.header().arena);
  half.owner = actor.RefOf(owner);
  half.far = actor.RefOf(edge);
  half.first = first;
  edge.half = actor.RefOf(half);
  edge.host = host;
  edge.owner = owner.name;
  edge.neighbour = Label::Of(neighbour);
  HalvesOf(actor, owner).Append(half);
  FarEdgesByNames(actor).Insert(edge, HashOfPair(actor, owner.name.view(), neighbour));
  FarEdges(actor).Append(edge);
  actor.Add(owner.far_edges, 1);
  return edge;
}

void NoteNews(Actor& actor, const FarEdge& edge) {
  if (edge.has_news) return;
  FarNews(actor).Append(edge);
  actor.Set(edge.has_news, true);
}

void ClearNews(Actor& actor, const FarEdge& edge) {
  FarNews(actor).Remove(edge);
  actor.Set(edge.has_news, false);
  if (!edge.half) Delete(actor, actor.header().arena, edge);
}

void RemoveHalf(Actor& actor, const Half& half) {
  if (const FarEdge* edge = actor.Find(half.far)) {
    FarEdgesByNames(actor).Remove(*edge);
    FarEdges(actor).Remove(*edge);
    actor.Set(edge->half, {});
    actor.Add(actor[half.owner].far_edges, -1);
    NoteNews(actor, *edge);
  } else {
    if (half.state.unheard) Outbox(actor).Remove(half);
    HalvesByNames(actor).Remove(half);
  }
  HalvesOf(actor, actor[half.owner]).Remove(half);
  Delete(actor, actor.header().arena, half);
}

void SetHalfState(Actor& actor, const Half& half, const HalfEdge& state) {
  if (state.unheard && !half.state.unheard) Outbox(actor).Append(half);
  if (!state.unheard && half.state.unheard) Outbox(actor).Remove(half);
  actor.Set(half.state, state);
}

}  // namespace lockgraph::table
