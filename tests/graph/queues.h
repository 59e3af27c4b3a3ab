#pragma once

#include <algorithm>
#include <random>
#include <set>
#include <sstream>
#include <string>
#include <utility>
#include <vector>

#include "core/queue.h"

// Queues built by hand or at random, and their edges found the slow and obvious way.
namespace lockgraph::testing {

// A smaller transaction is older.
inline QueueEntry Entry(RequestId id, TxnId txn, Mode mode = Mode::kX) {
  return {.id = id,
          .txn = txn,
          .node = txn,
          .mode = mode,
          .key = {.timestamp = static_cast<Timestamp>(txn)}};
}

inline std::vector<WaitEdge> AllEdges(const Queue& queue) {
  std::vector<WaitEdge> edges;
  for (const QueueEntry& waiter : queue.waiters) {
    const auto add = [&](const QueueEntry& blocker, bool hard) {
      if (!Blocks(blocker, waiter) || (!hard && blocker.node == waiter.node)) return;
      edges.push_back({waiter.node, blocker.node, waiter.id, blocker.id, queue.site, hard});
    };
    for (const QueueEntry& holder : queue.holders) add(holder, true);
    if (IsPermit(waiter.mode)) continue;
    for (const QueueEntry* ahead = queue.waiters.data(); ahead != &waiter; ++ahead) {
      add(*ahead, false);
    }
  }
  return edges;
}

inline std::vector<WaitEdge> AllEdges(const std::vector<Queue>& queues) {
  std::vector<WaitEdge> edges;
  for (const Queue& queue : queues) std::ranges::copy(AllEdges(queue), std::back_inserter(edges));
  return edges;
}

// The nodes that can never finish: one blocker that cannot is enough at a lock, and at a semaphore
// it takes all. Those in `gone` count as finished.
inline std::set<TxnId> StuckNodes(const std::vector<Queue>& queues, bool soft_too,
                                  const std::set<TxnId>& gone = {}) {
  std::set<TxnId> stuck;
  for (const Queue& queue : queues) {
    for (const QueueEntry& waiter : queue.waiters) {
      if (!gone.contains(waiter.node)) stuck.insert(waiter.node);
    }
  }
  for (std::set<TxnId> before; before != stuck;) {
    before = std::exchange(stuck, {});
    for (const Queue& queue : queues) {
      const bool all_holders = std::ranges::all_of(
          queue.holders, [&](const QueueEntry& holder) { return before.contains(holder.node); });
      for (const WaitEdge& edge : AllEdges(queue)) {
        const bool blocks = IsSemaphore(queue)
                                ? all_holders
                                : before.contains(edge.blocker) && (edge.hard || soft_too);
        if (blocks && before.contains(edge.waiter)) stuck.insert(edge.waiter);
      }
    }
  }
  return stuck;
}

// The length of a shortest path of at least one edge, or 0.
inline std::size_t Distance(const std::vector<WaitEdge>& edges, TxnId from, TxnId to) {
  std::vector<std::pair<TxnId, std::size_t>> found = {{from, 0}};
  for (std::size_t next = 0; next < found.size(); ++next) {
    const auto [node, distance] = found[next];
    for (const WaitEdge& edge : edges) {
      if (edge.waiter != node) continue;
      if (edge.blocker == to) return distance + 1;
      const auto same = [&](const auto& seen) { return seen.first == edge.blocker; };
      if (std::ranges::none_of(found, same)) found.emplace_back(edge.blocker, distance + 1);
    }
  }
  return 0;
}

// Grants all that the queue rules allow.
inline void Rescan(Queue& queue) {
  std::vector<QueueEntry> left;
  for (const QueueEntry& waiter : queue.waiters) {
    const auto blocks = [&](const QueueEntry& other) { return Blocks(other, waiter); };
    const bool waits = IsPermit(waiter.mode) ? queue.holders.size() == PermitsOf(waiter.mode)
                                             : std::ranges::any_of(queue.holders, blocks) ||
                                                   std::ranges::any_of(left, blocks);
    (waits ? left : queue.holders).push_back(waiter);
  }
  queue.waiters = std::move(left);
}

// Queues a request at the back, or ahead of the first waiter that its transaction blocks.
inline void Request(Queue& queue, const QueueEntry& entry) {
  const auto place = std::ranges::find_if(queue.waiters, [&](const QueueEntry& waiter) {
    return std::ranges::any_of(queue.holders, [&](const QueueEntry& holder) {
      return holder.txn == entry.txn && Blocks(holder, waiter);
    });
  });
  queue.waiters.insert(IsPermit(entry.mode) ? queue.waiters.end() : place, entry);
  Rescan(queue);
}

// Plays steps like "1?a:S 2?a": transaction 1 asks for `a` in mode S, then 2 in mode X.
inline std::vector<Queue> Play(const std::string& steps) {
  std::vector<Queue> queues;
  std::istringstream words(steps);
  RequestId id = 0;
  for (std::string word; words >> word;) {
    const auto name = static_cast<std::size_t>(word[2] - 'a');
    queues.resize(std::max(queues.size(), name + 1));
    queues[name].name = word.substr(2, 1);
    const Mode mode = word.size() > 3 ? ParseMode(word.substr(4)).value() : Mode::kX;
    Request(queues[name], Entry(++id, static_cast<TxnId>(word[0] - '0'), mode));
  }
  return queues;
}

// Some are long enough for hubs. With `joins`, some nodes have two transactions.
inline std::vector<Queue> RandomQueues(std::mt19937_64& random, bool joins) {
  std::vector<Queue> queues(1 + random() % 4);
  const std::uint64_t txns = 2 + random() % 16;
  const std::uint64_t weak_requests = random() % 16;
  const std::uint64_t requests = weak_requests + random() % 24;
  for (RequestId id = 1; id <= requests; ++id) {
    const auto mode = static_cast<Mode>(random() % (id <= weak_requests ? 2 : kModeCount));
    QueueEntry entry = Entry(id, 1 + random() % txns, mode);
    if (joins && random() % 8 == 0) entry.txn += 100;
    Request(queues[random() % queues.size()], entry);
  }
  return queues;
}

}  // namespace lockgraph::testing
