#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "space/durable.h"
#include "table/side_file.h"

namespace lockgraph::space {

// A database with no file, which connections of one process may share.
struct MemoryDatabase {
  const void* address = nullptr;
  // Whether another connection can have it open. If not, whatever is known under its address
  // belongs to an earlier database.
  std::function<bool()> is_shared;
};

// All the locks that go with one database, as one process sees them. Its connections share it.
class Space {
 public:
  static std::shared_ptr<Space> Open(const std::string& database_path,
                                     const table::Interrupted& interrupted);
  static std::shared_ptr<Space> Open(const MemoryDatabase& database,
                                     const table::Interrupted& interrupted);

  Space(std::optional<os::FileFacts> database, const table::Interrupted& interrupted);

  [[nodiscard]] const DatabaseFile& database() const { return database_; }
  [[nodiscard]] const table::SideFile& file() const { return file_; }

 private:
  DatabaseFile database_;
  table::SideFile file_;
};

}  // namespace lockgraph::space
