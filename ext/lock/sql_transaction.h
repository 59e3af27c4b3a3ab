#pragma once

// What the course of a connection's SQL transaction means for its locks.

#include "lock/holds.h"
#include "lock/session.h"

namespace lockgraph::lock {

// May this connection commit? Raises the abort that says no, as often as it is asked.
void CheckMayCommit(Session& session);

// The same, for the last time. Until EndCommit(), a kill leaves the connection its holds, so that
// nobody takes them from under a commit that can no longer be refused.
void BeginCommit(Session& session);
// Finishes any such kill.
void EndCommit(Session& session);

// Whether it has a hold that outlasts any transaction.
bool HasLastingHolds(Session& session);

// After a rollback, clears an abort that the connection has not been told of. One that took its
// holds stays where the connection may believe in holds that outlast the transaction.
void ClearAbortAtRollback(Session& session, bool had_lasting_holds);

// Gives up one hold where no statement could take an error: it reports no abort, and works at a
// site that is down. The mode must be given.
void GiveBack(Session& session, const HoldSpec& hold);
// The same for all of its transaction-scoped holds.
void GiveBackAll(Session& session);

}  // namespace lockgraph::lock
