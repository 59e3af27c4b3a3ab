#pragma once

#include <memory>

#include "space/snapshot.h"
#include "sqlite/binding/virtual_table.h"

namespace lockgraph::sqlite {

constexpr int kWaiterColumn = 0;
constexpr int kBlockerColumn = 1;
constexpr int kWaitNameColumn = 3;

// The rows of lock_waits. A queue of n has up to n^2 / 2 edges, so they are made as they are read.
std::unique_ptr<Rows> ReadWaits(const Scan& scan);
// The snapshot must outlive them.
std::unique_ptr<Rows> AllWaitsOf(const space::Snapshot& snapshot);

// A queue of n has about n * n / 2 rows. Where all queues together have too many for a report,
// these are the long ones.
std::vector<const Queue*> CrowdedQueues(const space::Snapshot& snapshot);
// In those, only each waiter's rows for the first few holders, the first waiter, and the one just
// ahead of it.
std::unique_ptr<Rows> ThinnedWaitsOf(const space::Snapshot& snapshot);

}  // namespace lockgraph::sqlite
