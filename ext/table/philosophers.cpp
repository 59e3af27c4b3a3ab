#include "table/philosophers.h"

#include "table/hash_table.h"

namespace lockgraph::table {
namespace {

auto PhilosophersByName(const GraphGuard& latched) {
  return HashView<&Philosopher::by_name>(latched, latched.header().dining.by_name);
}
auto HalvesByNames(const GraphGuard& latched) {
  return HashView<&Half::by_names>(latched, latched.header().dining.halves);
}

auto RemoteEdgesByNames(const GraphGuard& latched) {
  return HashView<&RemoteEdge::by_names>(latched, latched.header().dining.remote_by_names);
}

std::uint64_t HashOfPair(const GraphGuard& latched, std::string_view owner,
                         std::string_view neighbour) {
  return Hash(latched.header(), owner, Hash(latched.header(), neighbour));
}

const Half& AddHalf(const GraphGuard& latched, const Philosopher& owner,
                    const Philosopher& neighbour, bool first) {
  Half& half = New<Half>(latched, latched.header().arena);
  half.owner = latched.RefOf(owner);
  half.neighbour = latched.RefOf(neighbour);
  half.first = first;
  HalvesByNames(latched).Insert(half,
                                HashOfPair(latched, owner.name.view(), neighbour.name.view()));
  HalvesOf(latched, owner).Append(half);
  return half;
}

}  // namespace

const Philosopher* FindPhilosopher(const GraphGuard& latched, std::string_view name) {
  return PhilosophersByName(latched).Find(
      Hash(latched.header(), name), [&](const Philosopher& it) { return it.name.view() == name; });
}

const Half* FindHalf(const GraphGuard& latched, std::string_view owner,
                     std::string_view neighbour) {
  return HalvesByNames(latched).Find(HashOfPair(latched, owner, neighbour), [&](const Half& half) {
    return latched[half.owner].name.view() == owner &&
           latched[half.neighbour].name.view() == neighbour;
  });
}

const RemoteEdge* FindRemoteEdge(const GraphGuard& latched, std::string_view owner,
                                 std::string_view neighbour, HostId host) {
  return RemoteEdgesByNames(latched).Find(
      HashOfPair(latched, owner, neighbour), [&](const RemoteEdge& it) {
        return it.host == host && it.owner.view() == owner && it.neighbour.view() == neighbour;
      });
}

const Half& TwinOf(const GraphGuard& latched, const Half& half) {
  const Half* twin =
      FindHalf(latched, latched[half.neighbour].name.view(), latched[half.owner].name.view());
  if (twin == nullptr) latched.file().FailDamaged();
  return *twin;
}

const Philosopher& AddPhilosopher(const GraphGuard& latched, std::string_view name, SiteId site) {
  PhilosophersByName(latched).MakeRoom();
  auto& philosopher = New<Philosopher>(latched, latched.header().arena);
  philosopher.name = Label::Of(name);
  philosopher.site = site;
  PhilosophersByName(latched).Insert(philosopher, Hash(latched.header(), name));
  Philosophers(latched).Append(philosopher);
  return philosopher;
}

void RemovePhilosopher(const GraphGuard& latched, const Philosopher& philosopher) {
  PhilosophersByName(latched).Remove(philosopher);
  Philosophers(latched).Remove(philosopher);
  Delete(latched, latched.header().arena, philosopher);
}

const Half& AddHalves(const GraphGuard& latched, const Philosopher& first,
                      const Philosopher& second) {
  // Once for each half.
  HalvesByNames(latched).MakeRoom();
  HalvesByNames(latched).MakeRoom();
  AddHalf(latched, second, first, false);
  return AddHalf(latched, first, second, true);
}

const RemoteEdge& AddRemoteEdge(const GraphGuard& latched, const Philosopher& owner,
                                std::string_view neighbour, HostId host, bool first) {
  RemoteEdgesByNames(latched).MakeRoom();
  Half& half = New<Half>(latched, latched.header().arena);
  auto& edge = New<RemoteEdge>(latched, latched.header().arena);
  half.owner = latched.RefOf(owner);
  half.remote = latched.RefOf(edge);
  half.first = first;
  edge.half = latched.RefOf(half);
  edge.host = host;
  edge.owner = owner.name;
  edge.neighbour = Label::Of(neighbour);
  HalvesOf(latched, owner).Append(half);
  RemoteEdgesByNames(latched).Insert(edge, HashOfPair(latched, owner.name.view(), neighbour));
  RemoteEdges(latched).Append(edge);
  latched.Add(owner.remote_edges, 1);
  return edge;
}

void NoteNews(const GraphGuard& latched, const RemoteEdge& edge) {
  if (edge.has_news) return;
  RemoteNews(latched).Append(edge);
  latched.Set(edge.has_news, true);
}

void ClearNews(const GraphGuard& latched, const RemoteEdge& edge) {
  RemoteNews(latched).Remove(edge);
  latched.Set(edge.has_news, false);
  if (!edge.half) Delete(latched, latched.header().arena, edge);
}

void RemoveHalf(const GraphGuard& latched, const Half& half) {
  if (const RemoteEdge* edge = latched.Find(half.remote)) {
    RemoteEdgesByNames(latched).Remove(*edge);
    RemoteEdges(latched).Remove(*edge);
    latched.Set(edge->half, {});
    latched.Add(latched[half.owner].remote_edges, -1);
    NoteNews(latched, *edge);
  } else {
    if (half.state.unheard) Outbox(latched).Remove(half);
    HalvesByNames(latched).Remove(half);
  }
  HalvesOf(latched, latched[half.owner]).Remove(half);
  Delete(latched, latched.header().arena, half);
}

void SetHalfState(const GraphGuard& latched, const Half& half, const HalfEdge& state) {
  if (state.unheard && !half.state.unheard) Outbox(latched).Append(half);
  if (!state.unheard && half.state.unheard) Outbox(latched).Remove(half);
  latched.Set(half.state, state);
}

}  // namespace lockgraph::table
