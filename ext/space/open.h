#pragma once

#include <functional>
#include <memory>
#include <string>

#include "lock/space.h"

namespace lockgraph::space {

// A database with no file, which connections of one process may share.
struct MemoryDatabase {
  const void* address = nullptr;
  // Whether another connection can have it open. If not, whatever is known under its address
  // belongs to an earlier database.
  std::function<bool()> is_shared;
};

// The connections of one process share the result.
std::shared_ptr<lock::Space> OpenSpace(const std::string& database_path,
                                       const table::Interrupted& interrupted);
std::shared_ptr<lock::Space> OpenSpace(const MemoryDatabase& database,
                                       const table::Interrupted& interrupted);

}  // namespace lockgraph::space
