#pragma once

// Ends prepared transactions that have rows, from any connection.

#include <string_view>

#include "rows/transaction/workspace.h"

namespace lockgraph::rows {

// For lock_commit() and lock_rollback(). Returns false where it is no such transaction.
bool ResolveWithRows(Workspace& workspace, std::string_view txn, bool commits);

// A Workspace::Recover. It passes over a commit that this connection cannot finish.
bool FinishAbandonedCommits(Workspace& workspace, bool surely);

}  // namespace lockgraph::rows
