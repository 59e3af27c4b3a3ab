#pragma once

// Tokens are reserved on disk in blocks, and a fresh side file starts above the last block. So
// they keep rising through any crash, and a grant seldom waits for the disk.

#include "durable/durable_file.h"
#include "lock/session.h"

namespace lockgraph::lock {

void RestoreTokens(const table::SideFile& file, const durable::Durable& durable);

// Makes every later token greater than `floor`, durably. A lower floor than the last changes
// nothing.
void RaiseTokenFloor(Session& session, Token floor);

// Raises the ceiling, which the partition has reached.
void ReserveTokens(Session& session, const table::Partition& partition);

}  // namespace lockgraph::lock
