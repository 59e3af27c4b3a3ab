#pragma once

#include <memory>
#include <optional>
#include <string>

#include "os/files.h"
#include "table/side_file.h"

namespace lockgraph::space {

// All the locks that go with one database, as one process sees them. Its connections share it.
class Space {
 public:
  // An empty path gives a new private space.
  static std::shared_ptr<Space> Open(const std::string& database_path,
                                     const table::Interrupted& interrupted);

  Space(std::optional<os::FileFacts> database, const table::Interrupted& interrupted);

  [[nodiscard]] const std::optional<os::FileFacts>& database() const { return database_; }
  [[nodiscard]] const table::SideFile& file() const { return file_; }

 private:
  std::optional<os::FileFacts> database_;
  table::SideFile file_;
};

}  // namespace lockgraph::space
