#pragma once

// Stands between SQLite and one open database file, to see its locks come and go. It can delay a
// lock or refuse it as busy but never grant one, so SQLite's own locking stays the authority.

#include <cstdint>
#include <string_view>

#include "store/api.h"

namespace lockgraph::sqlite {

enum class FileLock : std::uint8_t {
  // What a reader needs with a rollback journal.
  kShared,
  // What needs the readers gone: a commit with a rollback journal, or a checkpoint.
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

 protected:
  // The frames in the WAL before and after one write. Both are 0 where it added none.
  struct WalGrowth {
    std::uint32_t before = 0;
    std::uint32_t after = 0;
  };

  [[nodiscard]] bool IsCheckpointing() const;
  // By the file's header, which it reads with no lock.
  [[nodiscard]] bool LooksLikeWal() const;
  // Only for OnReadBeginning().
  [[nodiscard]] bool HasOtherWriter() const;

 private:
  struct Methods;

  // Not asked for kShared, nor for a checkpoint's kExclusive.
  virtual bool MayTry(FileLock lock) noexcept = 0;
  virtual void OnTried(FileLock lock, int status) noexcept = 0;
  // Nothing is locked yet that another could wait for. In WAL mode one read may begin many times.
  virtual void OnReadBeginning() noexcept = 0;
  virtual void OnReadEnded() noexcept = 0;
  virtual void OnWriteEnded(WalGrowth growth) noexcept = 0;
  virtual void OnCheckpointBeginning() noexcept = 0;
  // Another connection is running one. Returns whether to try again.
  virtual bool AwaitOtherCheckpoint() noexcept = 0;
  virtual void OnCheckpointEnded() noexcept = 0;
  // Before SQLite acts on it. The value is null where it is only read.
  virtual void OnPragma(std::string_view name, const char* value) noexcept = 0;
  // It may delete the watch.
  virtual void OnClosed() noexcept = 0;

  sqlite3_file* file_;
  const sqlite3_io_methods& real_;
  bool is_writing_;
  bool reads_wal_ = false;
  // A bit for each lock that it holds in the WAL's index, other than the write lock.
  std::uint32_t wal_locks_ = 0;
  std::uint32_t frames_before_ = 0;
  // It was checkpointed to its end when this write began.
  bool wal_restarts_ = false;
};

}  // namespace lockgraph::sqlite
