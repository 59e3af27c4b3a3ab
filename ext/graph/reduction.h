#pragma once

#include <cstddef>
#include <functional>
#include <vector>

#include "graph/digraph.h"

namespace lockgraph::graph {

// Lets every vertex finish that can (Holt's reduction). Most need all of their blockers to finish,
// but a semaphore's hub needs only one. Those that are left are deadlocked, or wait for that.
class Reduction {
 public:
  static constexpr std::size_t kNoArc = SIZE_MAX;

  // `needs_one` has an entry for each vertex. Both must outlive it.
  Reduction(const Digraph& graph, const std::vector<bool>& needs_one)
      : graph_(graph),
        needs_one_(needs_one),
        stuck_(graph.size(), 1),
        freed_by_(graph.size(), kNoArc) {}

  // As if it had been aborted.
  void Remove(std::size_t vertex) { stuck_[vertex] = 0; }
  // Goes on from where it stands, heeding only these arcs. Linear in the graph.
  void Run(const std::function<bool(std::size_t arc)>& heeds);

  // Nonzero for each vertex that has not finished.
  [[nodiscard]] const std::vector<std::size_t>& stuck() const { return stuck_; }
  // The arc to the blocker that let it finish.
  [[nodiscard]] std::size_t FreedBy(std::size_t vertex) const { return freed_by_[vertex]; }

 private:
  const Digraph& graph_;
  const std::vector<bool>& needs_one_;
  std::vector<std::size_t> stuck_;
  std::vector<std::size_t> freed_by_;
};

}  // namespace lockgraph::graph
