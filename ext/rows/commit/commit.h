#pragma once

// Stores a transaction's changes. docs/rows.md gives the steps, and why a crash in any is safe.

#include "rows/transaction/workspace.h"

namespace lockgraph::rows {

// Or prepares them, after lock_prepare_xact(). Where it raises SQLITE_BUSY nothing has changed, and
// it can be called again.
void Commit(Workspace& workspace);

}  // namespace lockgraph::rows
