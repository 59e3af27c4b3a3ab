#pragma once

#include <memory>

#include "sqlite/virtual_table.h"

namespace lockgraph::sqlite {

constexpr int kWaiterColumn = 0;
constexpr int kBlockerColumn = 1;
constexpr int kWaitNameColumn = 3;

// The rows of lock_waits. A queue of n has up to n^2 / 2 edges, so they are made as they are read.
std::unique_ptr<Rows> ReadWaits(const Scan& scan);
// The picture must outlive them.
std::unique_ptr<Rows> AllWaitsOf(const space::Picture& picture);

}  // namespace lockgraph::sqlite
