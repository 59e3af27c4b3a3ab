#include "graph/wait_graph.h"

#include <algorithm>
#include <tuple>
#include <utility>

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
    LinkToAll(queue, true);
    if (edges == Edges::kHardAndSoft) LinkToAll(queue, false);
  }
  graph_ = Digraph(newest_.size(), parents_.size(), std::move(arcs_));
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
    const Label& label = labels_[arc];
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

void WaitGraph::LinkToEntry(std::size_t from, const Label& label) {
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
