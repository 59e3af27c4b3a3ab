#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "core/ids.h"
#include "core/mode.h"
#include "core/policy.h"

namespace lockgraph {

// A copy of one hold or one waiting request.
struct QueueEntry {
  RequestId id = 0;
  // Requests of one transaction never conflict with each other.
  TxnId txn = 0;
  // Who it counts as in the graph: `txn`, or the transaction that `txn` has joined. Two
  // transactions of one node can conflict, which makes a cycle of one.
  TxnId node = 0;
  Mode mode = Mode::kX;
  // The node's home site.
  SiteId home = kNoSite;
  // Holders have only the timestamp.
  VictimKey key;
  // A waiter that a reordering has passed.
  bool passed = false;
  // Microseconds since 1970.
  std::int64_t since_us = 0;
};

// A copy of all the requests for one name at one site.
struct Queue {
  SiteId site = kLocalSite;
  std::string name;
  std::vector<QueueEntry> holders;
  // The front of the queue comes first.
  std::vector<QueueEntry> waiters;
};

// A transaction's own permit is in its way as any other's is.
constexpr bool Blocks(const QueueEntry& blocker, const QueueEntry& waiter) {
  return (blocker.txn != waiter.txn || IsPermit(waiter.mode)) &&
         Conflicts(waiter.mode, blocker.mode);
}

inline bool IsSemaphore(const Queue& queue) {
  return !queue.waiters.empty() && IsPermit(queue.waiters.front().mode);
}

// One edge of the wait-for graph, between two nodes.
struct WaitEdge {
  TxnId waiter = 0;
  TxnId blocker = 0;
  RequestId wait = 0;
  // The hold, or the request ahead, that is in the way.
  RequestId blocking = 0;
  SiteId site = kLocalSite;
  bool hard = true;

  bool operator==(const WaitEdge&) const = default;
};

}  // namespace lockgraph
