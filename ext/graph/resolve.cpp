#include "graph/resolve.h"

#include <algorithm>
#include <unordered_map>
#include <utility>

#include "graph/digraph.h"
#include "graph/wait_graph.h"

namespace lockgraph::graph {
namespace {

// Splits nodes by component, keeping their order, also among the first of each.
std::vector<std::vector<std::size_t>> ByComponent(const Digraph& graph,
                                                  std::span<const std::size_t> nodes) {
  std::vector<std::vector<std::size_t>> groups;
  std::vector<std::size_t> number(graph.size());
  for (const std::size_t node : nodes) {
    std::size_t& group = number[graph.Component(node)];
    if (group == 0) {
      groups.emplace_back();
      group = groups.size();
    }
    groups[group - 1].push_back(node);
  }
  return groups;
}

bool IsRing(const Digraph& graph, std::span<const std::size_t> component) {
  return std::ranges::all_of(component, [&](std::size_t member) {
    return 1 == std::ranges::count_if(graph.Out(member), [&](std::size_t arc) {
             return graph.Component(graph.arc(arc).blocker) == graph.Component(member);
           });
  });
}

std::vector<TxnId> WaitersOf(std::span<const WaitEdge> cycle) {
  std::vector<TxnId> path;
  for (const WaitEdge& edge : cycle) path.push_back(edge.waiter);
  return path;
}

}  // namespace

std::vector<Victim> ChooseVictims(std::span<const Queue> queues, VictimPolicy policy) {
  const WaitGraph waits(queues, WaitGraph::Edges::kHard);
  const Digraph& graph = waits.graph();
  std::vector<std::size_t> suspects = graph.NodesOnCycles();
  if (suspects.empty()) return {};
  std::sort(suspects.begin(), suspects.end(), [&](std::size_t left, std::size_t right) {
    return IsFavoured(policy, waits.Newest(left).key, waits.Newest(right).key);
  });

  // A hub counts the spared nodes under it, so that a search skips the hubs with none.
  std::vector<std::size_t> spared(graph.size());
  const auto set_spared = [&](std::size_t node, bool value) {
    spared[node] = value ? 1 : 0;
    for (const std::size_t arc : graph.In(node)) {
      std::size_t hub = graph.arc(arc).waiter;
      if (!graph.IsHub(hub)) continue;
      for (; hub != WaitGraph::kAbsent; hub = waits.Parent(hub)) {
        spared[hub] = value ? spared[hub] + 1 : spared[hub] - 1;
      }
    }
  };

  std::vector<Victim> victims;
  CycleSearch search(graph);
  for (const std::size_t node : suspects) {
    set_spared(node, true);
    auto cycle = search.Shortest(node, spared);
    if (cycle.empty()) continue;
    std::vector<WaitEdge> knot;
    if (waits.HasSemaphores()) {
      // A holder that is not among the spared may yet free the whole cycle.
      const std::vector<std::size_t> stuck = waits.Stuck(spared);
      if (stuck[node] == 0) continue;
      cycle = search.Shortest(node, stuck);
      knot = waits.KnotAround(cycle, stuck);
    }
    set_spared(node, false);
    victims.push_back({waits.Newest(node).node, waits.EdgesOf(cycle), std::move(knot)});
  }
  return victims;
}

std::vector<Group> FindGroups(std::span<const Queue> queues, VictimPolicy policy) {
  const WaitGraph waits(queues, WaitGraph::Edges::kHardAndSoft);
  const Digraph& graph = waits.graph();
  std::vector<std::size_t> members = graph.NodesOnCycles();
  if (members.empty()) return {};
  std::stable_sort(members.begin(), members.end(), [&](std::size_t left, std::size_t right) {
    return waits.Newest(left).key.timestamp < waits.Newest(right).key.timestamp;
  });

  std::unordered_map<std::size_t, std::vector<Victim>> victims;
  for (Victim& victim : ChooseVictims(queues, policy)) {
    const std::size_t component = graph.Component(waits.VertexOf(victim.node));
    victims[component].push_back(std::move(victim));
  }

  std::vector<Group> groups;
  CycleSearch search(graph);
  for (const auto& vertices : ByComponent(graph, members)) {
    Group& group = groups.emplace_back();
    for (const std::size_t vertex : vertices) group.members.push_back(waits.Newest(vertex).node);
    const std::vector<Victim>& chosen = victims[graph.Component(vertices.front())];
    for (const Victim& victim : chosen) group.victims.push_back(group.victim = victim.node);
    group.path = WaitersOf(chosen.empty() ? waits.EdgesOf(search.Shortest(vertices.front()))
                                          : chosen.back().cycle);
  }
  return groups;
}

Cycles FindCycles(std::span<const Queue> queues) {
  const WaitGraph waits(queues, WaitGraph::Edges::kHardAndSoft);
  const Digraph& graph = waits.graph();
  Cycles cycles;
  CycleSearch search(graph);
  std::size_t arcs_found = 0;
  const auto stuck = waits.HasSemaphores() ? waits.Stuck() : std::vector<std::size_t>();
  for (const auto& members : ByComponent(graph, graph.NodesOnCycles())) {
    const auto arcs = search.Shortest(members.front());
    arcs_found += arcs.size();
    cycles.one_per_group.push_back(waits.EdgesOf(arcs));
    cycles.knots.push_back(stuck.empty() ? std::vector<WaitEdge>() : waits.KnotAround(arcs, stuck));
  }
  std::size_t arcs_in_groups = 0;
  for (std::size_t vertex = 0; vertex < graph.size(); ++vertex) {
    for (const std::size_t arc : graph.Out(vertex)) {
      if (graph.Component(graph.arc(arc).blocker) == graph.Component(vertex)) ++arcs_in_groups;
    }
  }
  cycles.tangled = arcs_in_groups != arcs_found || waits.HasSemaphores();
  return cycles;
}

std::vector<Group> FindGroups(std::size_t count, std::span<const Arc> arcs) {
  const Digraph graph(count, 0, {arcs.begin(), arcs.end()});
  std::vector<Group> groups;
  CycleSearch search(graph);
  std::vector<std::size_t> spared(count);
  for (const auto& members : ByComponent(graph, graph.NodesOnCycles())) {
    Group& group = groups.emplace_back();
    group.members.assign(members.begin(), members.end());
    // The usual group is a bare ring, which only its last member closes.
    const bool is_ring = IsRing(graph, members);
    for (const std::size_t member : members) {
      spared[member] = 1;
      if (is_ring ? member != members.back() : search.Shortest(member, spared).empty()) continue;
      spared[member] = 0;
      group.victims.push_back(group.victim = member);
    }
    for (const std::size_t arc : search.Shortest(group.victim)) {
      group.path.push_back(graph.arc(arc).waiter);
    }
  }
  return groups;
}

}  // namespace lockgraph::graph
