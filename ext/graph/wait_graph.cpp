#include "graph/wait_graph.h"

#include <algorithm>
#include <array>
#include <tuple>
#include <utility>

#include "graph/reduction.h"

namespace lockgraph::graph {
namespace {

// Up to this many on either side, plain edges are fewer than those through hubs.
constexpr std::size_t kFewEntries = 4;

// No edge runs between two entries of one party. A node can deadlock on its own hold, but not on
// its own place in a queue.
TxnId PartyOf(const QueueEntry& entry, bool hard) { return hard ? entry.txn : entry.node; }

}  // namespace

WaitGraph::WaitGraph(std::span<const Queue> queues, Edges edges) {
  newest_.reserve(queues.size());
  for (const Queue& queue : queues) {
    for (const QueueEntry& waiter : queue.waiters) newest_.push_back(&waiter);
  }
  labels_.reserve(newest_.size());
  arcs_.reserve(newest_.size());
  std::sort(newest_.begin(), newest_.end(), [](const auto* left, const auto* right) {
    return std::tie(left->node, right->id) < std::tie(right->node, left->id);
  });
  const auto same_node = [](const auto* left, const auto* right) {
    return left->node == right->node;
  };
  newest_.erase(std::unique(newest_.begin(), newest_.end(), same_node), newest_.end());

  for (const Queue& queue : queues) {
    if (IsSemaphore(queue)) {
      LinkThroughSemaphore(queue);
      continue;
    }
    LinkToAll(queue, true);
    if (edges == Edges::kHardAndSoft) LinkToAll(queue, false);
  }
  if (HasSemaphores()) KeepFirstToFinish();
  graph_ = Digraph(newest_.size(), parents_.size(), std::move(arcs_));
}

// Those ahead in its queue make no edge, as they are in the way only once they hold a permit.
void WaitGraph::LinkThroughSemaphore(const Queue& queue) {
  const auto runs = [&](const QueueEntry& holder) { return VertexOf(holder.node) == kAbsent; };
  if (queue.holders.size() < PermitsOf(queue.waiters.front().mode) ||
      std::ranges::any_of(queue.holders, runs)) {
    return;
  }
  const std::size_t hub = semaphores_.emplace_back(newest_.size() + parents_.size());
  parents_.push_back(kAbsent);
  for (const QueueEntry& holder : queue.holders) LinkToEntry(hub, {nullptr, &holder, queue.site});
  for (const QueueEntry& waiter : queue.waiters) {
    arcs_.push_back({VertexOf(waiter.node), hub});
    labels_.push_back({&waiter, nullptr, queue.site});
  }
}

// The other arcs are turned to a hub that leads nowhere, so that every arc keeps its number.
void WaitGraph::KeepFirstToFinish() {
  const std::size_t nowhere = newest_.size() + parents_.size();
  parents_.push_back(kAbsent);
  whole_ = Digraph(newest_.size(), parents_.size(), arcs_);
  is_semaphore_.resize(whole_.size());
  for (const std::size_t hub : semaphores_) is_semaphore_[hub] = true;
  Reduction reduction(whole_, is_semaphore_);
  // A holder that can finish as the queues stand is better than one that needs a new order.
  reduction.Run([](std::size_t /*arc*/) { return true; });
  reduction.Run([&](std::size_t arc) { return IsHard(arc); });
  for (const std::size_t hub : semaphores_) {
    if (reduction.stuck()[hub] != 0) continue;
    for (const std::size_t arc : whole_.Out(hub)) {
      if (arc != reduction.FreedBy(hub)) arcs_[arc].blocker = nowhere;
    }
  }
}

std::vector<std::size_t> WaitGraph::Stuck(std::span<const std::size_t> present) const {
  Reduction reduction(whole_, is_semaphore_);
  for (std::size_t node = 0; node < std::min(present.size(), whole_.nodes()); ++node) {
    if (present[node] == 0) reduction.Remove(node);
  }
  reduction.Run([](std::size_t /*arc*/) { return true; });
  return reduction.stuck();
}

std::vector<WaitEdge> WaitGraph::KnotAround(std::span<const std::size_t> cycle,
                                            std::span<const std::size_t> stuck) const {
  std::vector<WaitEdge> knot;
  std::vector<bool> seen(whole_.size());
  std::vector<std::size_t> due;
  const auto add = [&](std::span<const std::size_t> path) {
    knot.push_back(EdgesOf(path).front());
    const std::size_t blocker = whole_.arc(path.back()).blocker;
    if (!seen[blocker]) due.push_back(blocker);
    seen[blocker] = true;
  };
  const auto add_holders = [&](std::size_t arc) {
    const std::size_t hub = whole_.arc(arc).blocker;
    if (!is_semaphore_[hub] || seen[hub]) return false;
    seen[hub] = true;
    for (const std::size_t onward : whole_.Out(hub)) add(std::array{arc, onward});
    return true;
  };
  const auto stuck_arc = [&](std::size_t vertex) {
    return *std::ranges::find_if(
        whole_.Out(vertex), [&](std::size_t arc) { return stuck[whole_.arc(arc).blocker] != 0; });
  };
  for (const std::size_t arc : cycle) {
    if (!whole_.IsHub(whole_.arc(arc).waiter)) seen[whole_.arc(arc).waiter] = true;
  }
  for (const std::size_t arc : cycle) add_holders(arc);
  while (!due.empty()) {
    std::vector<std::size_t> path = {stuck_arc(due.back())};
    due.pop_back();
    if (add_holders(path.front())) continue;
    while (whole_.IsHub(whole_.arc(path.back()).blocker)) {
      path.push_back(stuck_arc(whole_.arc(path.back()).blocker));
    }
    add(path);
  }
  return knot;
}

std::size_t WaitGraph::VertexOf(TxnId node) const {
  const auto found = std::partition_point(newest_.begin(), newest_.end(),
                                          [&](const auto* wait) { return wait->node < node; });
  if (found == newest_.end() || (*found)->node != node) return kAbsent;
  return static_cast<std::size_t>(found - newest_.begin());
}

std::vector<WaitEdge> WaitGraph::EdgesOf(std::span<const std::size_t> arcs) const {
  std::vector<WaitEdge> edges;
  for (const std::size_t arc : arcs) {
    const ArcLabel& label = labels_[arc];
    if (label.wait != nullptr) {
      edges.push_back({.waiter = label.wait->node,
                       .wait = label.wait->id,
                       .site = label.site,
                       .hard = label.hard});
    }
    if (label.blocking != nullptr) {
      edges.back().blocker = label.blocking->node;
      edges.back().blocking = label.blocking->id;
    }
  }
  return edges;
}

void WaitGraph::LinkToEntry(std::size_t from, const ArcLabel& label) {
  const std::size_t blocker = VertexOf(label.blocking->node);
  if (blocker == kAbsent) return;
  arcs_.push_back({from, blocker});
  labels_.push_back(label);
}

void WaitGraph::LinkToAll(const Queue& queue, bool hard) {
  const auto& blockers = hard ? queue.holders : queue.waiters;
  if (std::min(blockers.size(), queue.waiters.size()) > kFewEntries) {
    for (std::size_t mode = 0; mode < kModeCount; ++mode) {
      LinkThroughHubs(queue, hard, static_cast<Mode>(mode));
    }
    return;
  }
  for (const QueueEntry& waiter : queue.waiters) {
    const std::size_t from = VertexOf(waiter.node);
    for (const QueueEntry& blocker : blockers) {
      if (&blocker == &waiter) break;
      if (PartyOf(blocker, hard) != PartyOf(waiter, hard) && Conflicts(waiter.mode, blocker.mode)) {
        LinkToEntry(from, {&waiter, &blocker, queue.site, hard});
      }
    }
  }
}

// A segment tree over the blockers of one mode: slot s has the children 2s and 2s + 1, the slots
// from `count` on are the blockers, and any run of them is covered by about log n slots.
void WaitGraph::LinkThroughHubs(const Queue& queue, bool hard, Mode mode) {
  std::vector<const QueueEntry*> blockers;
  std::vector<std::pair<TxnId, std::size_t>> by_party;
  for (const QueueEntry& entry : hard ? queue.holders : queue.waiters) {
    if (entry.mode != mode || VertexOf(entry.node) == kAbsent) continue;
    by_party.emplace_back(PartyOf(entry, hard), blockers.size());
    blockers.push_back(&entry);
  }
  std::sort(by_party.begin(), by_party.end());

  const std::size_t count = blockers.size();
  const std::size_t first_hub = newest_.size() + parents_.size();
  const auto hub = [&](std::size_t slot) { return first_hub + slot - 1; };
  const auto link = [&](std::size_t from, const QueueEntry* wait, std::size_t slot) {
    if (slot >= count) return LinkToEntry(from, {wait, blockers[slot - count], queue.site, hard});
    arcs_.push_back({from, hub(slot)});
    labels_.push_back({wait, nullptr, queue.site, hard});
  };
  for (std::size_t slot = 1; slot < count; ++slot) {
    parents_.push_back(slot == 1 ? kAbsent : hub(slot / 2));
    link(hub(slot), nullptr, 2 * slot);
    link(hub(slot), nullptr, 2 * slot + 1);
  }

  std::size_t ahead = hard ? count : 0;
  for (const QueueEntry& waiter : queue.waiters) {
    if (ahead > 0 && Conflicts(waiter.mode, mode)) {
      const std::size_t from = VertexOf(waiter.node);
      const auto link_run = [&](std::size_t low, std::size_t high) {
        for (low += count, high += count; low < high; low /= 2, high /= 2) {
          if (low % 2 == 1) link(from, &waiter, low++);
          if (high % 2 == 1) link(from, &waiter, --high);
        }
      };
      // The runs between its own party's entries.
      const TxnId party = PartyOf(waiter, hard);
      std::size_t start = 0;
      for (auto own = std::lower_bound(by_party.begin(), by_party.end(), std::pair(party, start));
           own != by_party.end() && own->first == party && own->second < ahead; ++own) {
        link_run(start, own->second);
        start = own->second + 1;
      }
      link_run(start, ahead);
    }
    if (!hard && waiter.mode == mode) ++ahead;
  }
}

}  // namespace lockgraph::graph
