#pragma once

#include <vector>

#include "rows/tables/file_writer.h"

namespace lockgraph::rows {

// Write transactions on several files, begun in the order of their paths so that two committers
// cannot deadlock. What has not been committed by the end is rolled back.
class LockedFiles {
 public:
  LockedFiles(std::vector<FileWriter*> writers, bool must_sync);
  ~LockedFiles() { Rollback(); }
  LockedFiles(const LockedFiles&) = delete;
  LockedFiles& operator=(const LockedFiles&) = delete;

  [[nodiscard]] const std::vector<FileWriter*>& writers() const { return writers_; }
  void Commit();
  void Rollback() noexcept;

 private:
  std::vector<FileWriter*> writers_;
};

}  // namespace lockgraph::rows
