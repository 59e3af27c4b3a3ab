#include "graph/digraph.h"

#include <algorithm>
#include <boost/graph/compressed_sparse_row_graph.hpp>
#include <boost/graph/strong_components.hpp>
#include <numeric>
#include <utility>

namespace lockgraph::graph {

Digraph::Adjacency::Adjacency(std::size_t vertices, std::span<const Arc> all, std::size_t Arc::*end)
    : starts(vertices + 1), arcs(all.size()) {
  for (const Arc& arc : all) ++starts[arc.*end];
  std::partial_sum(starts.begin(), starts.end(), starts.begin());
  for (std::size_t index = all.size(); index-- > 0;) arcs[--starts[all[index].*end]] = index;
}

Digraph::Digraph(std::size_t nodes, std::size_t hubs, std::vector<Arc> arcs)
    : nodes_(nodes),
      arcs_(std::move(arcs)),
      out_(nodes + hubs, arcs_, &Arc::waiter),
      in_(nodes + hubs, arcs_, &Arc::blocker),
      component_(nodes + hubs) {
  if (component_.empty()) return;
  std::vector<std::pair<std::size_t, std::size_t>> sorted;
  sorted.reserve(arcs_.size());
  for (const std::size_t index : out_.arcs) {
    sorted.emplace_back(arcs_[index].waiter, arcs_[index].blocker);
  }
  const boost::compressed_sparse_row_graph<> graph(boost::edges_are_sorted, sorted.begin(),
                                                   sorted.end(), size(), sorted.size());
  cyclic_.resize(boost::strong_components(
      graph,
      boost::make_iterator_property_map(component_.begin(), get(boost::vertex_index, graph))));
  for (const Arc& each : arcs_) {
    if (Component(each.waiter) == Component(each.blocker)) cyclic_[Component(each.waiter)] = true;
  }
}

std::vector<std::size_t> Digraph::NodesOnCycles() const {
  std::vector<std::size_t> found;
  for (std::size_t node = 0; node < nodes_; ++node) {
    if (OnCycle(node)) found.push_back(node);
  }
  return found;
}

std::vector<std::size_t> CycleSearch::Shortest(std::size_t start,
                                               std::span<const std::size_t> usable) {
  // Taking turns makes a fruitless search cost as little as the cheaper direction. Otherwise
  // sparing a long chain link by link would walk it again for each link.
  for (std::size_t steps = 8;; steps *= 4) {
    const Found ahead = Search(start, usable, true, steps);
    if (ahead == Found::kCycle) break;
    if (ahead == Found::kNone || Search(start, usable, false, steps) == Found::kNone) return {};
  }
  std::vector<std::size_t> cycle;
  std::size_t vertex = start;
  do {
    cycle.push_back(marks_[vertex].arc);
    vertex = graph_.arc(cycle.back()).waiter;
  } while (vertex != start);
  std::reverse(cycle.begin(), cycle.end());
  return cycle;
}

CycleSearch::Found CycleSearch::Search(std::size_t start, std::span<const std::size_t> usable,
                                       bool forward, std::size_t steps) {
  ++search_;
  nodes_due_.assign(1, start);
  hubs_due_.clear();
  for (std::size_t done = 0; done < nodes_due_.size() || !hubs_due_.empty();) {
    const std::size_t vertex = hubs_due_.empty() ? nodes_due_[done++] : hubs_due_.back();
    if (graph_.IsHub(vertex)) hubs_due_.pop_back();
    for (const std::size_t index : forward ? graph_.Out(vertex) : graph_.In(vertex)) {
      if (steps-- == 0) return Found::kOutOfSteps;
      const std::size_t next = forward ? graph_.arc(index).blocker : graph_.arc(index).waiter;
      if (marks_[next].search == search_ || graph_.Component(next) != graph_.Component(start) ||
          (!usable.empty() && usable[next] == 0)) {
        continue;
      }
      marks_[next] = {search_, index};
      if (next == start) return Found::kCycle;
      (graph_.IsHub(next) ? hubs_due_ : nodes_due_).push_back(next);
    }
  }
  return Found::kNone;
}

}  // namespace lockgraph::graph
