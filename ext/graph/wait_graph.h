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
//
// A waiter for a permit needs only one of the holders to finish. Where one can, the semaphore's hub
// leads to the first that does, and to no other. So here too, every cycle is a deadlock.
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

  // Whether all the holders of some semaphore wait.
  [[nodiscard]] bool HasSemaphores() const { return !semaphores_.empty(); }
  // Nonzero for each vertex that cannot finish, once the nodes that are 0 in `present` have gone.
  // With none given, all are present.
  [[nodiscard]] std::vector<std::size_t> Stuck(std::span<const std::size_t> present = {}) const;
  // The edges that must stand as well for a cycle among `stuck` to be a deadlock: to every holder
  // of each semaphore on it, and from those on. Empty for a cycle of plain locks.
  [[nodiscard]] std::vector<WaitEdge> KnotAround(std::span<const std::size_t> cycle,
                                                 std::span<const std::size_t> stuck) const;

 private:
  // An arc out of a hub has no `wait`, and one into a hub no `blocking`.
  struct ArcLabel {
    const QueueEntry* wait = nullptr;
    const QueueEntry* blocking = nullptr;
    SiteId site = kLocalSite;
    bool hard = true;
  };

  void LinkToAll(const Queue& queue, bool hard);
  void LinkThroughHubs(const Queue& queue, bool hard, Mode mode);
  void LinkToEntry(std::size_t from, const ArcLabel& label);
  void LinkThroughSemaphore(const Queue& queue);
  void KeepFirstToFinish();

  // Sorted by node.
  std::vector<const QueueEntry*> newest_;
  std::vector<std::size_t> parents_;
  std::vector<ArcLabel> labels_;
  // Only while building.
  std::vector<Arc> arcs_;
  Digraph graph_;
  // Only with semaphores: their hubs, and the graph with the arcs to all of their holders.
  std::vector<std::size_t> semaphores_;
  std::vector<bool> is_semaphore_;
  Digraph whole_;
};

}  // namespace lockgraph::graph
