#pragma once

// Write transactions on a file's private connection.
//
// A committer first just tries for SQLite's write lock, which is held for microseconds. It joins
// the write queue, whose head polls, where it finds the lock taken or has passed the queue many
// times. So a busy process goes on with a warm cache, and nobody is passed over for long.

#include <cstdint>

#include "rows/tables/file.h"

namespace lockgraph::rows {

class FileWriter {
 public:
  explicit FileWriter(File& file) : file_(file) {}
  FileWriter(const FileWriter&) = delete;
  FileWriter& operator=(const FileWriter&) = delete;

  [[nodiscard]] File& file() const { return file_; }

  // As durable as the application's `synchronous` asks, or fully with `must_sync`. Raises
  // SQLITE_BUSY after File::BusyTimeoutNs(). Once it has returned, Commit() need not wait.
  void Begin(bool must_sync);
  void Commit();
  void Rollback() noexcept;
  // Makes all commits so far durable. Commit() has done so with a rollback journal.
  void SyncWal();

 private:
  void Configure(bool must_sync);
  bool TryBegin(std::int64_t deadline_ns);
  void EndTurn() noexcept;
  void CheckpointIfDue() noexcept;

  File& file_;
  // Made before the write lock is taken, so that leaving it needs no memory.
  Query rollback_;
  bool has_turn_ = false;
  int commits_out_of_turn_ = 0;
  bool syncs_ = false;
  std::int64_t synchronous_ = -1;
  // PRAGMA wal_autocheckpoint, and the size of the WAL after the last commit, both in frames.
  std::int64_t checkpoint_frames_ = 0;
  std::int64_t frames_ = 0;
  std::int64_t next_checkpoint_frames_ = 0;
};

}  // namespace lockgraph::rows
