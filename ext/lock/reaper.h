#pragma once

// Nothing runs when a process dies or a lease ends. Whoever finds such a transaction in the way,
// or reads the tables, ends it.

#include "lock/graph_latched.h"
#include "table/queues.h"

namespace lockgraph::lock {

// No turn stays parked for longer. See turns.h.
constexpr std::int64_t kLongestParkingNs = 250 * os::kMillisecondNs;

// Ends the slot's transactions and the settings that last as long as its connection.
void EndConnection(const GraphLatched& latched, const Slot& slot);

// Clears up after `txn` where its connection is dead, its lease has run out, or it has given up on
// a request. Returns whether it did, in which case any record may be gone.
bool ReapIfGone(const GraphLatched& latched, const Txn& txn);

// Reaps what keeps a waiting request from its grant, until that is someone alive.
void ReapBlockers(const GraphLatched& latched, TxnId waiter, RequestId wait);

// Any holder's death frees a permit. Where none is to be had, this looks at the first waiter and at
// up to `most` holders, others each time, and says whether it reaped one.
bool ReapAtSemaphore(const GraphLatched& latched, const table::Key& key, std::size_t most);

void ReapDeadSetters(const GraphLatched& latched);

// Reaps everything that is gone, and returns whether there was any.
bool ReapAll(Session& session);

// Removes a request that an earlier call gave up on.
[[gnu::noinline]] void TakeBackGivenUpNow(Session& session);
inline void TakeBackGivenUp(Session& session) {
  if (session.slot().given_up.load(std::memory_order_relaxed) != 0) [[unlikely]] {
    TakeBackGivenUpNow(session);
  }
}

}  // namespace lockgraph::lock
