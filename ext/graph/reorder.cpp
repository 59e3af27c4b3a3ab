#include <algorithm>
#include <array>
#include <vector>

#include "graph/resolve.h"
#include "graph/wait_graph.h"

namespace lockgraph::graph {
namespace {

// Ranks the nodes, blockers first, by a depth-first search. It drops a soft edge only where that
// edge's blocker reaches the search's own stack by hard edges: just then it would close a cycle.
class Ranking {
 public:
  Ranking(std::span<const Queue> queues, const WaitGraph& waits)
      : waits_(waits), graph_(waits.graph()), lines_(queues.size()), vertices_(graph_.size()) {
    for (std::size_t queue = 0; queue < queues.size(); ++queue) {
      if (IsSemaphore(queues[queue])) continue;
      for (const QueueEntry& waiter : queues[queue].waiters) {
        const std::size_t vertex = waits.VertexOf(waiter.node);
        lines_[queue].by_mode[Index(waiter.mode)].push_back({&waiter, vertex});
        vertices_[vertex].waits.push_back({&waiter, queue});
      }
    }
    for (const Queue& queue : queues) {
      for (const QueueEntry& waiter : queue.waiters) Visit(waits.VertexOf(waiter.node));
    }
  }

  [[nodiscard]] bool Changes(std::size_t queue) const { return lines_[queue].changed; }
  [[nodiscard]] std::size_t Rank(TxnId node) const { return vertices_[waits_.VertexOf(node)].rank; }

 private:
  static constexpr std::size_t kNone = WaitGraph::kAbsent;

  // A waiting request with its vertex, or with its queue.
  struct Seat {
    const QueueEntry* entry = nullptr;
    std::size_t index = 0;
  };
  struct Line {
    std::array<std::vector<Seat>, kModeCount> by_mode;
    // All before these are ranked, so a long queue is not walked again for each waiter.
    std::array<std::size_t, kModeCount> ranked{};
    bool changed = false;
  };
  struct Vertex {
    std::vector<Seat> waits;
    bool on_stack = false;
    std::size_t rank = 0;
    std::size_t seen_by = 0;
  };
  struct OnStack {
    std::size_t vertex = 0;
    std::size_t arc = 0;
    std::size_t wait = 0;
    std::size_t mode = 0;
    std::size_t ahead = 0;
  };

  void Visit(std::size_t root) {
    if (vertices_[root].rank != 0) return;
    std::vector<OnStack> stack = {{root}};
    while (!stack.empty()) {
      Vertex& top = vertices_[stack.back().vertex];
      top.on_stack = true;
      std::size_t next = NextHard(stack.back());
      if (next == kNone) next = NextSoft(stack.back());
      if (next != kNone) {
        stack.push_back({next});
        continue;
      }
      top.on_stack = false;
      top.rank = ++ranked_;
      stack.pop_back();
    }
  }

  std::size_t NextHard(OnStack& frame) {
    for (const auto arcs = graph_.Out(frame.vertex); frame.arc < arcs.size(); ++frame.arc) {
      const std::size_t next = graph_.arc(arcs[frame.arc]).blocker;
      const Vertex& blocker = vertices_[next];
      if (waits_.IsHard(arcs[frame.arc]) && blocker.rank == 0 && !blocker.on_stack) return next;
    }
    return kNone;
  }

  std::size_t NextSoft(OnStack& frame) {
    const auto& own = vertices_[frame.vertex].waits;
    for (; frame.wait < own.size(); ++frame.wait, frame.mode = 0) {
      const QueueEntry& waiter = *own[frame.wait].entry;
      Line& line = lines_[own[frame.wait].index];
      for (; frame.mode < kModeCount; ++frame.mode, frame.ahead = 0) {
        if (!Conflicts(waiter.mode, static_cast<Mode>(frame.mode))) continue;
        const auto& places = line.by_mode[frame.mode];
        std::size_t& ranked = line.ranked[frame.mode];
        while (ranked < places.size() && vertices_[places[ranked].index].rank != 0) ++ranked;
        for (frame.ahead = std::max(frame.ahead, ranked);
             frame.ahead < places.size() && places[frame.ahead].entry < &waiter; ++frame.ahead) {
          const std::size_t next = places[frame.ahead].index;
          if (next == frame.vertex || vertices_[next].rank != 0) continue;
          if (graph_.Component(next) != graph_.Component(frame.vertex)) return next;
          if (!ReachesStack(next)) return next;
          line.changed = true;
        }
      }
    }
    return kNone;
  }

  bool ReachesStack(std::size_t start) {
    ++searches_;
    for (due_.assign(1, start); !due_.empty();) {
      const std::size_t vertex = due_.back();
      due_.pop_back();
      if (vertices_[vertex].on_stack) return true;
      for (const std::size_t arc : graph_.Out(vertex)) {
        const std::size_t next = graph_.arc(arc).blocker;
        Vertex& blocker = vertices_[next];
        if (!waits_.IsHard(arc) || blocker.rank != 0 || blocker.seen_by == searches_ ||
            graph_.Component(next) != graph_.Component(start)) {
          continue;
        }
        blocker.seen_by = searches_;
        due_.push_back(next);
      }
    }
    return false;
  }

  const WaitGraph& waits_;
  const Digraph& graph_;
  std::vector<Line> lines_;
  std::vector<Vertex> vertices_;
  std::vector<std::size_t> due_;
  std::size_t ranked_ = 0;
  std::size_t searches_ = 0;
};

}  // namespace

std::vector<NewOrder> Reorder(std::span<const Queue> queues) {
  const WaitGraph waits(queues, WaitGraph::Edges::kHardAndSoft);
  if (waits.graph().NodesOnCycles().empty()) return {};
  const Ranking ranking(queues, waits);

  std::vector<NewOrder> orders;
  for (std::size_t queue = 0; queue < queues.size(); ++queue) {
    if (!ranking.Changes(queue)) continue;
    std::vector<QueueEntry> waiters = queues[queue].waiters;
    std::stable_sort(waiters.begin(), waiters.end(), [&](const auto& left, const auto& right) {
      return ranking.Rank(left.node) < ranking.Rank(right.node);
    });
    NewOrder& order = orders.emplace_back();
    order.queue = queue;
    for (const QueueEntry& waiter : waiters) order.waiters.push_back(waiter.id);
  }
  return orders;
}

}  // namespace lockgraph::graph
