#include "rows/commit/locked_files.h"

#include <algorithm>
#include <list>

namespace lockgraph::rows {

LockedFiles::LockedFiles(std::vector<FileWriter*> writers, bool must_sync)
    : writers_(std::move(writers)) {
  std::ranges::sort(
      writers_, {}, [](const FileWriter* each) -> auto& { return each->file().path(); });
  try {
    std::list<ShownFileLock> shown;
    for (FileWriter* writer : writers_) {
      writer->Begin(must_sync);
      const File& file = writer->file();
      if (writer != writers_.back()) shown.emplace_back(file.host(), file.path());
    }
  } catch (...) {
    Rollback();
    throw;
  }
}

void LockedFiles::Commit() {
  for (FileWriter* writer : writers_) writer->Commit();
}

void LockedFiles::Rollback() noexcept {
  for (FileWriter* writer : writers_) writer->Rollback();
}

}  // namespace lockgraph::rows
