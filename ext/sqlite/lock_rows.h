#pragma once

#include <memory>

#include "sqlite/virtual_table.h"

namespace lockgraph::sqlite {

// The rows of lock_table. The picture must outlive them.
std::unique_ptr<Rows> AllLocksOf(const space::Picture& picture);

}  // namespace lockgraph::sqlite
