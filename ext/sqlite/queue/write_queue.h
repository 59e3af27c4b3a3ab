#pragma once

// A fair queue for SQLite's write lock, in the place of a connection's busy handler.
//
// A connection tries for a file's write lock while it holds `sqlite:write:<file>`. Out of turn it
// is refused as busy, SQLite lets go of its read lock and calls the busy handler, and that is where
// it waits. Waiting any earlier would stall the very commit that it waits for.
//
// Waiters alone never fail a statement. Where SQLite would not call the handler, and once the time
// is up, the connection goes ahead of them. So "database is locked" means that it was.

#include <cstdint>
#include <memory>
#include <optional>
#include <string_view>
#include <vector>

#include "sqlite/connection/connection.h"
#include "sqlite/queue/file_watch.h"

namespace lockgraph::sqlite {

class QueuedFile;

// What the busy handler is being called for, which SQLite does not tell it.
struct Obstacle {
  QueuedFile* file = nullptr;
  FileLock lock = FileLock::kWrite;
  // By the queue, and not by SQLite's own lock.
  bool refused = false;
  bool aborted = false;
};

class WriteQueue {
 public:
  explicit WriteQueue(Connection& connection);
  ~WriteQueue();
  WriteQueue(const WriteQueue&) = delete;
  WriteQueue& operator=(const WriteQueue&) = delete;

  // Takes the place of the busy handler, for the files that are open and those attached later.
  void Start(std::int64_t timeout_ns);

  // The rest is for QueuedFile.
  [[nodiscard]] Connection& connection() const { return connection_; }
  [[nodiscard]] std::int64_t timeout_ns() const { return timeout_ns_; }
  // PRAGMA wal_autocheckpoint; 0 where that is off.
  [[nodiscard]] std::uint32_t checkpoint_frames() const { return checkpoint_frames_; }
  // Whether a refusal now would fail the statement.
  [[nodiscard]] bool IsLastTry() const { return timeout_ns_ == 0 || is_last_try_; }

  // Catches up with ATTACH, and with whatever has replaced the busy handler.
  void BeforeWrite(bool may_wait);
  void NoteObstacle(Obstacle obstacle);
  void NoteLocked(FileLock lock);
  void NoteFilesRead() noexcept;
  void OnPragma(std::string_view name, const char* value) noexcept;
  void Forget(const QueuedFile& file) noexcept;

 private:
  void WatchNewFiles();
  void InstallHandler();
  void FollowBusyTimeout(std::int64_t timeout_ms);
  std::optional<std::int64_t> ReadPragma(const char* sql);
  // These return whether SQLite should try again.
  bool OnBusy(int tries) noexcept;
  bool Await(const Obstacle& obstacle, std::int64_t left_ns);
  bool AwaitReaders(const QueuedFile& file, std::int64_t left_ns);
  bool AwaitOutsider(QueuedFile& file, std::int64_t left_ns);
  bool Nap(std::int64_t left_ns);
  void NoteOutsider(bool awaited) noexcept;
  void NoteForHistory(const Obstacle& obstacle, std::int64_t before_ns, bool timed_out) noexcept;
  void NoteWaitEnded() noexcept;

  Connection& connection_;
  std::vector<std::unique_ptr<QueuedFile>> files_;
  Obstacle obstacle_;
  std::int64_t timeout_ns_ = 0;
  // As with busy_timeout, a statement's waits add up, and its work between them does not count.
  std::int64_t waited_ns_ = 0;
  std::int64_t nap_ns_ = 0;
  std::int64_t next_search_ns_ = 0;
  std::uint32_t checkpoint_frames_ = 0;
  // After PRAGMA busy_timeout = 0. Programs say that to leave the waiting to the queue, so writers
  // keep their timeout.
  bool busy_timeout_off_ = false;
  bool is_last_try_ = false;
  bool awaits_outsider_ = false;
  bool awaits_readers_ = false;
  // PRAGMA busy_timeout has put SQLite's handler in its place.
  bool handler_replaced_ = false;
  // SQLite has yet to call it for a write that must wait.
  bool handler_due_ = false;
  bool in_handler_ = false;
  bool reads_pragma_ = false;
};

}  // namespace lockgraph::sqlite
