#pragma once

// How requests and transactions end.

#include <cstdint>
#include <string>
#include <string_view>

#include "lock/graph_latched.h"
#include "table/events.h"

namespace lockgraph::lock {

// Removes a hold or a wait whatever its count, and grants what that allows. The caller has the
// transaction's latch.
void DropRequest(const GraphLatched& latched, const Request& request);

// Grants what rule 3 allows, where the name still has waiters.
void Rescan(const GraphLatched& latched, SiteId site, std::string_view name);

// Removes the transaction's holds in one scope, and returns how many there were.
std::int64_t DropHolds(const GraphLatched& latched, const Txn& txn, Scope scope);
std::int64_t CountHolds(const GraphLatched& latched, const Txn& txn);

// Notes the cleanup, so that a death cannot leave it half done, and does it.
void RunCleanup(const GraphLatched& latched, const Txn& txn, table::Cleanup cleanup);
void FinishCleanup(const GraphLatched& latched, const Txn& txn);

// A named transaction loses everything. A connection loses its wait, and its holds only where it
// is killed. `detail` goes into the error that its owner gets, and `path` into the history.
void Abort(const GraphLatched& latched, const Txn& txn, Cause cause, std::string_view detail,
           const table::EdgeSource& path = {});

// "<txn> <what happened to it>", for an aborted transaction.
std::string DescribeAbort(const GraphLatched& latched, const Txn& txn);

// Removes the request that the slot has given up or parked. Needs the slot's latch.
void DropGivenUpRequest(const GraphLatched& latched, const Slot& slot);

void RaiseIfAborted(const GraphLatched& latched, const Txn& txn);

}  // namespace lockgraph::lock
