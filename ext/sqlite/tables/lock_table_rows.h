#pragma once

#include <memory>

#include "space/snapshot.h"
#include "sqlite/binding/virtual_table.h"

namespace lockgraph::sqlite {

constexpr const char* kTxnColumns =
    "txn TEXT, state TEXT, reason TEXT, timestamp INTEGER, priority INTEGER, work INTEGER, "
    "locks INTEGER, restarts INTEGER, home TEXT, note TEXT, since TEXT, host TEXT, pid INTEGER, "
    "program TEXT, label TEXT";

// The rows of lock_table. The snapshot must outlive them.
std::unique_ptr<Rows> AllLocksOf(const space::Snapshot& snapshot);
// The same for lock_transactions.
std::unique_ptr<Rows> AllTxnsOf(const space::Snapshot& snapshot);

}  // namespace lockgraph::sqlite
