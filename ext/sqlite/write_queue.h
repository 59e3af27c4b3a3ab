#pragma once

// A fair queue for SQLite's write lock.
//
// A connection may try for a file's write lock only while it holds `sqlite:write:<file>`. Out of
// turn it is refused as busy, SQLite lets go of its read lock and calls the busy handler, and that
// is where it waits. Waiting any earlier would stall the very commit that it waits for.
//
// With a rollback journal a commit also shuts readers out, and every writer begins as a reader. So
// a commit holds `sqlite:read:<file>`, and those that it shuts out wait for that name.

#include <cstdint>
#include <memory>
#include <vector>

#include "sqlite/connection.h"
#include "sqlite/file_watch.h"

namespace lockgraph::sqlite {

class WriteQueue {
 public:
  explicit WriteQueue(Connection& connection);
  ~WriteQueue();
  WriteQueue(const WriteQueue&) = delete;
  WriteQueue& operator=(const WriteQueue&) = delete;

  // Takes the place of the busy handler, for the files that are open and those attached later.
  void Start(std::int64_t timeout_ns);

 private:
  class File;

  // What the busy handler is being called for, which SQLite does not tell it.
  struct Obstacle {
    File* file = nullptr;
    FileLock lock = FileLock::kWrite;
    bool aborted = false;
  };

  void WatchNewFiles();
  void InstallHandler();
  void NoteObstacle(Obstacle obstacle);
  // These return whether SQLite should try again.
  bool OnBusy(int tries) noexcept;
  bool Await(const Obstacle& obstacle, int tries);
  bool Nap();

  Connection& connection_;
  std::vector<std::unique_ptr<File>> files_;
  // Those in memory or in a shared cache.
  std::vector<const sqlite3_file*> passed_over_;
  Obstacle obstacle_;
  std::int64_t timeout_ns_ = 0;
  std::int64_t deadline_ns_ = 0;
  std::int64_t nap_ns_ = 0;
  // The application may have put another handler in its place.
  bool handler_in_doubt_ = false;
  bool in_handler_ = false;
};

}  // namespace lockgraph::sqlite
