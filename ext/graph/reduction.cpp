#include "graph/reduction.h"

#include <algorithm>

namespace lockgraph::graph {

void Reduction::Run(const std::function<bool(std::size_t arc)>& heeds) {
  std::vector<std::ptrdiff_t> needed(graph_.size());
  std::vector<std::size_t> finished;
  for (std::size_t vertex = 0; vertex < graph_.size(); ++vertex) {
    needed[vertex] = needs_one_[vertex] ? 1 : std::ranges::count_if(graph_.Out(vertex), heeds);
    if (needed[vertex] == 0) stuck_[vertex] = 0;
    if (stuck_[vertex] == 0) finished.push_back(vertex);
  }
  for (std::size_t next = 0; next < finished.size(); ++next) {
    for (const std::size_t arc : graph_.In(finished[next])) {
      const std::size_t waiter = graph_.arc(arc).waiter;
      if (stuck_[waiter] == 0 || !heeds(arc) || --needed[waiter] != 0) continue;
      stuck_[waiter] = 0;
      freed_by_[waiter] = arc;
      finished.push_back(waiter);
    }
  }
}

}  // namespace lockgraph::graph
