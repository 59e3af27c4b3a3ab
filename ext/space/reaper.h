#pragma once

// Nothing runs when a process dies or a lease ends. Whoever finds such a transaction in the way,
// or reads the tables, ends it.

#include "space/session.h"
#include "table/queues.h"

namespace lockgraph::space {

// These need the graph latch.

// Ends the slot's transactions and the settings that last as long as its connection.
void EndConnection(Session& session, const Slot& slot);

// Clears up after `txn` where its connection is dead, its lease has run out, or it has given up on
// a request. Returns whether it did, in which case any record may be gone.
bool ReapIfGone(Session& session, const Txn& txn);

// Reaps what keeps a waiting request from its grant, until that is someone alive.
void ReapBlockers(Session& session, TxnId waiter, RequestId wait);

// Any holder's death frees a permit. Where none is to be had, this looks at the first waiter and at
// up to `most` holders, others each time, and says whether it reaped one.
bool ReapAtSemaphore(Session& session, const table::Key& key, std::size_t most);

void ReapDeadSetters(Session& session);

// Reaps everything that is gone, and returns whether there was any. No latch may be held.
bool ReapAll(Session& session);

}  // namespace lockgraph::space
