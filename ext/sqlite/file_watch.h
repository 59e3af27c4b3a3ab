#pragma once

// Stands between SQLite and one open database file, to see its locks come and go. It can refuse a
// lock as busy but never grant one, so SQLite's own locking stays the authority.

#include <cstdint>

#include "store/api.h"

namespace lockgraph::sqlite {

enum class FileLock : std::uint8_t {
  // What a reader needs, and what shuts readers out for a commit. Both are for rollback journals.
  kShared,
  kExclusive,
  kWrite,
};

class FileWatch : sqlite3_io_methods {
 public:
  FileWatch(sqlite3_file& file, bool is_writing);
  virtual ~FileWatch();
  FileWatch(const FileWatch&) = delete;
  FileWatch& operator=(const FileWatch&) = delete;

  // Null where nobody watches the file.
  static FileWatch* Of(const sqlite3_file& file);

 private:
  struct Methods;

  // Not asked for kShared.
  virtual bool MayTry(FileLock lock) noexcept = 0;
  virtual void OnTried(FileLock lock, int status) noexcept = 0;
  virtual void OnWriteEnded() noexcept = 0;
  virtual void OnBusyTimeoutPragma() noexcept = 0;
  // It may delete the watch.
  virtual void OnClosed() noexcept = 0;

  sqlite3_file* file_;
  const sqlite3_io_methods& real_;
  bool is_writing_;
  // A bit for each lock that it holds in the WAL's index, other than the write lock.
  std::uint32_t wal_locks_ = 0;
};

}  // namespace lockgraph::sqlite
