#include "sqlite/file_watch.h"

#include <cstddef>
#include <cstring>
#include <utility>

#include "core/text.h"

namespace lockgraph::sqlite {
namespace {

constexpr int kWalWriteLock = 0;

std::size_t SizeOfMethods(int version) {
  if (version < 2) return offsetof(sqlite3_io_methods, xShmMap);
  return version == 2 ? offsetof(sqlite3_io_methods, xFetch) : sizeof(sqlite3_io_methods);
}

}  // namespace

struct FileWatch::Methods {
  static FileWatch& WatchOf(const sqlite3_file* file) {
    return *static_cast<FileWatch*>(const_cast<sqlite3_io_methods*>(file->pMethods));
  }

  template <typename Attempt>
  static int Try(FileWatch& watch, FileLock lock, Attempt&& attempt) {
    if (lock != FileLock::kShared && !watch.MayTry(lock)) return SQLITE_BUSY;
    const int status = attempt();
    if (lock == FileLock::kWrite && status == SQLITE_OK) watch.is_writing_ = true;
    watch.OnTried(lock, status);
    return status;
  }

  static int EndWrite(FileWatch& watch, int status) {
    if (std::exchange(watch.is_writing_, false)) watch.OnWriteEnded();
    return status;
  }

  static int Lock(sqlite3_file* file, int level) {
    FileWatch& watch = WatchOf(file);
    const auto attempt = [&] { return watch.real_.xLock(file, level); };
    if (level == SQLITE_LOCK_SHARED) return Try(watch, FileLock::kShared, attempt);
    if (level == SQLITE_LOCK_RESERVED) return Try(watch, FileLock::kWrite, attempt);
    // With no write, it is rolling back a dead process's journal or closing a WAL.
    return watch.is_writing_ ? Try(watch, FileLock::kExclusive, attempt) : attempt();
  }

  static int Unlock(sqlite3_file* file, int level) {
    FileWatch& watch = WatchOf(file);
    return EndWrite(watch, watch.real_.xUnlock(file, level));
  }

  static int LockWal(sqlite3_file* file, int first, int count, int flags) {
    FileWatch& watch = WatchOf(file);
    const auto attempt = [&] { return watch.real_.xShmLock(file, first, count, flags); };
    const bool unlocks = (flags & SQLITE_SHM_UNLOCK) != 0;
    if (first != kWalWriteLock) {
      const int status = attempt();
      const std::uint32_t bits = ((1U << count) - 1) << first;
      if (unlocks) watch.wal_locks_ &= ~bits;
      if (!unlocks && status == SQLITE_OK) watch.wal_locks_ |= bits;
      return status;
    }
    if (unlocks) return EndWrite(watch, attempt());
    // Writers and checkpoints hold another lock first. A reader that repairs the index does not,
    // and it has no busy handler to wait in.
    return watch.wal_locks_ != 0 ? Try(watch, FileLock::kWrite, attempt) : attempt();
  }

  static int Control(sqlite3_file* file, int operation, void* argument) {
    FileWatch& watch = WatchOf(file);
    if (operation == SQLITE_FCNTL_PRAGMA &&
        SameWord(static_cast<char**>(argument)[1], "busy_timeout")) {
      watch.OnBusyTimeoutPragma();
    }
    return watch.real_.xFileControl(file, operation, argument);
  }

  static int Close(sqlite3_file* file) {
    FileWatch& watch = WatchOf(file);
    file->pMethods = &watch.real_;
    watch.file_ = nullptr;
    // In exclusive locking mode nothing unlocks first.
    const int status = EndWrite(watch, watch.real_.xClose(file));
    watch.OnClosed();
    return status;
  }
};

FileWatch::FileWatch(sqlite3_file& file, bool is_writing)
    : sqlite3_io_methods(), file_(&file), real_(*file.pMethods), is_writing_(is_writing) {
  sqlite3_io_methods& own = *this;
  std::memcpy(&own, &real_, SizeOfMethods(real_.iVersion));
  xClose = Methods::Close;
  xLock = Methods::Lock;
  xUnlock = Methods::Unlock;
  xFileControl = Methods::Control;
  if (xShmLock != nullptr) xShmLock = Methods::LockWal;
  file.pMethods = &own;
}

FileWatch::~FileWatch() {
  if (file_ != nullptr) file_->pMethods = &real_;
}

FileWatch* FileWatch::Of(const sqlite3_file& file) {
  return file.pMethods->xLock == Methods::Lock ? &Methods::WatchOf(&file) : nullptr;
}

}  // namespace lockgraph::sqlite
