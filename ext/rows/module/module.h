#pragma once

#include <memory>

#include "rows/transaction/workspace.h"

namespace lockgraph::rows {

// Registers the module `lock_rows`, which keeps the workspace alive.
void RegisterModule(std::shared_ptr<Workspace> workspace);

}  // namespace lockgraph::rows
