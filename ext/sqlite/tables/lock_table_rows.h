#pragma once

#include <memory>

#include "space/snapshot.h"
#include "sqlite/binding/virtual_table.h"

namespace lockgraph::sqlite {

// The rows of lock_table. The snapshot must outlive them.
std::unique_ptr<Rows> AllLocksOf(const space::Snapshot& snapshot);

}  // namespace lockgraph::sqlite
