#pragma once

// What connections and named transactions share in asking for a lock.

#include <string>

#include "lock/graph_latched.h"
#include "lock/hooks.h"
#include "table/queues.h"

namespace lockgraph::lock {

// Reaps whoever is gone among those that would keep `txn` from this lock.
void ReapInTheWay(const GraphLatched& latched, const Txn& txn, const LockSpec& lock);

// Asks, then deals with deadlocks. A request that queues has its id put in `queued` at once, so
// that the caller can take it back after an error.
Asked AskAndCheck(const GraphLatched& latched, const Txn& txn, const LockSpec& lock,
                  table::Reach reach, RequestId* queued = nullptr);

// "held by conn:2 (X), ..." for an error message, leaving out `txn`'s own requests.
std::string DescribeOthers(const GraphLatched& latched, const Txn& txn, const table::Key& key);

// Frees what a full table can do without, and says whether asking again might help. No latch may
// be held.
bool Reclaim(Session& session);

// Runs `attempt` again where it found the table full and room could be made.
template <typename Attempt>
auto WithRoom(Session& session, Attempt&& attempt) {
  try {
    return attempt();
  } catch (const Error& error) {
    if (error.cause() != Cause::kLimit || !Reclaim(session)) throw;
  }
  return attempt();
}

}  // namespace lockgraph::lock
