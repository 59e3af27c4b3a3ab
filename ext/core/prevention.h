#pragma once

#include <vector>

#include "core/error.h"
#include "core/policy.h"
#include "core/queue.h"

namespace lockgraph {

// A node that must be aborted so that no cycle can form.
struct Sentence {
  TxnId node = 0;
  // The transaction within that node whose request is at fault.
  TxnId txn = 0;
  // kDied or kWounded; kDeadlock for a wait on another transaction of the same node.
  Cause cause = Cause::kNone;
  // `node` is this edge's blocker where it is wounded, and otherwise its waiter.
  WaitEdge reason;
};

// Applies kWaitDie or kWoundWait to every edge of a queue, hard or soft, in time linear in its
// length. Call it whenever a waiter may have gained a blocker. A transaction is sentenced once,
// and the waiters of those sentenced count for nothing, as they are about to leave.
std::vector<Sentence> Prevent(const Queue& queue, Method method);

}  // namespace lockgraph
