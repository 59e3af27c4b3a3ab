#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "core/queue.h"
#include "graph/digraph.h"

namespace lockgraph::graph {

// The wait-for graph of some queues, which must outlive it. Its nodes are those that wait, as no
// other can be on a cycle. Where many wait for many, the edges run through a binary tree of hubs,
// so a queue of n costs n log n arcs and not n squared.
class WaitGraph {
 public:
  static constexpr std::size_t kAbsent = SIZE_MAX;
  enum class Edges : bool { kHard, kHardAndSoft };

  WaitGraph(std::span<const Queue> queues, Edges edges);

  [[nodiscard]] const Digraph& graph() const { return graph_; }
  [[nodiscard]] std::size_t VertexOf(TxnId node) const;
  // The node's newest wait, which carries the key that it is ranked by.
  [[nodiscard]] const QueueEntry& Newest(std::size_t vertex) const { return *newest_[vertex]; }
  [[nodiscard]] bool IsHard(std::size_t arc) const { return labels_[arc].hard; }
  // The next hub towards the root of its tree.
  [[nodiscard]] std::size_t Parent(std::size_t hub) const { return parents_[hub - newest_.size()]; }
  // A path of arcs as edges between nodes.
  [[nodiscard]] std::vector<WaitEdge> EdgesOf(std::span<const std::size_t> arcs) const;

 private:
  // An arc out of a hub has no `wait`, and one into a hub no `blocking`.
  struct Label {
    const QueueEntry* wait = nullptr;
    const QueueEntry* blocking = nullptr;
    SiteId site = kLocalSite;
    bool hard = true;
  };

  void LinkToAll(const Queue& queue, bool hard);
  void LinkThroughHubs(const Queue& queue, bool hard, Mode mode);
  void LinkToEntry(std::size_t from, const Label& label);

  // Sorted by node.
  std::vector<const QueueEntry*> newest_;
  std::vector<std::size_t> parents_;
  std::vector<Label> labels_;
  // Only while building.
  std::vector<Arc> arcs_;
  Digraph graph_;
};

}  // namespace lockgraph::graph
