#pragma once

// How requests and transactions end. All of this needs the graph latch.

#include <cstdint>
#include <string>
#include <string_view>

#include "space/session.h"

namespace lockgraph::space {

// Removes a hold or a wait whatever its count, and grants what that allows. The caller has the
// transaction's latch.
void DropRequest(Session& session, const Request& request);

// Grants what rule 3 allows, where the name still has waiters.
void Rescan(Session& session, SiteId site, std::string_view name);

// Removes the transaction's holds in one scope, and returns how many there were.
std::int64_t DropHolds(Session& session, const Txn& txn, Scope scope);
std::int64_t CountHolds(Session& session, const Txn& txn);

// Notes the chore, so that a death cannot leave it half done, and does it.
void DoChore(Session& session, const Txn& txn, table::Chore chore);
void FinishChore(Session& session, const Txn& txn);

// A named transaction loses everything. A connection loses its wait, and its holds only where it
// is killed. A proxy loses its waits, and its host is told. `detail` goes into the error that its
// owner gets.
void Abort(Session& session, const Txn& txn, Cause cause, std::string_view detail);

// "<txn> <what happened to it>", for an aborted transaction.
std::string DescribeAbort(Session& session, const Txn& txn);

}  // namespace lockgraph::space
