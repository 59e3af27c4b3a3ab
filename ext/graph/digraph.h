#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "graph/resolve.h"

namespace lockgraph::graph {

// A directed graph whose arcs are known by their position in the list it was built from.
// The vertices from `nodes` on are hubs: they stand for sets of nodes, and add no length to a path.
class Digraph {
 public:
  Digraph() = default;
  Digraph(std::size_t nodes, std::size_t hubs, std::vector<Arc> arcs);

  [[nodiscard]] std::size_t size() const { return component_.size(); }
  [[nodiscard]] std::size_t nodes() const { return nodes_; }
  [[nodiscard]] bool IsHub(std::size_t vertex) const { return vertex >= nodes_; }
  [[nodiscard]] const Arc& arc(std::size_t index) const { return arcs_[index]; }
  [[nodiscard]] std::span<const std::size_t> Out(std::size_t vertex) const {
    return out_.Of(vertex);
  }
  [[nodiscard]] std::span<const std::size_t> In(std::size_t vertex) const { return in_.Of(vertex); }

  [[nodiscard]] std::size_t Component(std::size_t vertex) const { return component_[vertex]; }
  [[nodiscard]] bool OnCycle(std::size_t vertex) const { return cyclic_[component_[vertex]]; }
  // The nodes that lie on a cycle, in ascending order.
  [[nodiscard]] std::vector<std::size_t> NodesOnCycles() const;

 private:
  struct Adjacency {
    Adjacency() = default;
    Adjacency(std::size_t vertices, std::span<const Arc> all, std::size_t Arc::*end);
    [[nodiscard]] std::span<const std::size_t> Of(std::size_t vertex) const {
      return std::span(arcs).subspan(starts[vertex], starts[vertex + 1] - starts[vertex]);
    }
    std::vector<std::size_t> starts;
    std::vector<std::size_t> arcs;
  };

  std::size_t nodes_ = 0;
  std::vector<Arc> arcs_;
  Adjacency out_;
  Adjacency in_;
  std::vector<std::size_t> component_;
  std::vector<bool> cyclic_;
};

// Breadth-first searches for cycles. Each costs only as much as it visits.
class CycleSearch {
 public:
  explicit CycleSearch(const Digraph& graph) : graph_(graph), marks_(graph.size()) {}

  // The arcs of a shortest cycle through `start`, or none. Where `usable` is given, the cycle
  // keeps to the vertices that are nonzero in it.
  std::vector<std::size_t> Shortest(std::size_t start, std::span<const std::size_t> usable = {});

 private:
  enum class Found : std::uint8_t { kCycle, kNone, kOutOfSteps };
  struct Mark {
    std::size_t search = 0;
    std::size_t arc = 0;
  };

  Found Search(std::size_t start, std::span<const std::size_t> usable, bool forward,
               std::size_t steps);

  const Digraph& graph_;
  std::vector<Mark> marks_;
  std::size_t search_ = 0;
  std::vector<std::size_t> nodes_due_;
  std::vector<std::size_t> hubs_due_;
};

}  // namespace lockgraph::graph
