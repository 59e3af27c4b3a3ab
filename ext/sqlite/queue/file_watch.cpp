#include "sqlite/queue/file_watch.h"

#include <cstddef>
#include <cstring>
#include <utility>

namespace lockgraph::sqlite {
namespace {

// From sqlite.org/walformat.html and fileformat2.html.
constexpr int kWalWriteLock = 0;
constexpr int kWalCheckpointLock = 1;
constexpr int kWalFirstReadLock = 3;
constexpr int kWalIndexRegionBytes = 32768;
constexpr std::size_t kFramesOffset = 16;
constexpr std::size_t kBackfillOffset = 96;
constexpr int kReadVersionOffset = 19;
constexpr char kWalVersion = 2;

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

  static int EndWrite(FileWatch& watch, int status, WalGrowth growth = {}) {
    if (std::exchange(watch.is_writing_, false)) watch.OnWriteEnded(growth);
    return status;
  }

  static int Lock(sqlite3_file* file, int level) {
    FileWatch& watch = WatchOf(file);
    const auto attempt = [&] { return watch.real_.xLock(file, level); };
    if (level == SQLITE_LOCK_SHARED) {
      watch.reads_wal_ = false;
      watch.OnReadBeginning();
      const int status = Try(watch, FileLock::kShared, attempt);
      if (status != SQLITE_OK) watch.OnReadEnded();
      return status;
    }
    if (level == SQLITE_LOCK_RESERVED) return Try(watch, FileLock::kWrite, attempt);
    // With no write, it is rolling back a dead process's journal or closing a WAL.
    return watch.is_writing_ ? Try(watch, FileLock::kExclusive, attempt) : attempt();
  }

  static int Unlock(sqlite3_file* file, int level) {
    FileWatch& watch = WatchOf(file);
    const int status = EndWrite(watch, watch.real_.xUnlock(file, level));
    if (level == SQLITE_LOCK_NONE) watch.OnReadEnded();
    return status;
  }

  // A 32-bit field of the WAL's index. Needs the write lock.
  static std::uint32_t ReadWalIndex(FileWatch& watch, std::size_t offset) {
    volatile void* region = nullptr;
    watch.real_.xShmMap(watch.file_, 0, kWalIndexRegionBytes, 0, &region);
    if (region == nullptr) return 0;
    return static_cast<const volatile std::uint32_t*>(region)[offset / sizeof(std::uint32_t)];
  }

  static int LockWalWriter(FileWatch& watch, int count, int flags) {
    const auto attempt = [&] {
      return watch.real_.xShmLock(watch.file_, kWalWriteLock, count, flags);
    };
    if ((flags & SQLITE_SHM_UNLOCK) != 0) {
      if (!watch.is_writing_) return attempt();
      const std::uint32_t frames = ReadWalIndex(watch, kFramesOffset);
      if (frames == watch.frames_before_) return EndWrite(watch, attempt());
      return EndWrite(watch, attempt(), {watch.wal_restarts_ ? 0 : watch.frames_before_, frames});
    }
    // Writers and checkpoints hold another lock first. A reader that repairs the index does not,
    // and it has no busy handler to wait in.
    if (watch.wal_locks_ == 0) return attempt();
    const int status = Try(watch, FileLock::kWrite, attempt);
    if (status == SQLITE_OK) {
      watch.frames_before_ = ReadWalIndex(watch, kFramesOffset);
      watch.wal_restarts_ = watch.frames_before_ == ReadWalIndex(watch, kBackfillOffset);
    }
    return status;
  }

  static int LockWal(sqlite3_file* file, int first, int count, int flags) {
    FileWatch& watch = WatchOf(file);
    if (first == kWalWriteLock) return LockWalWriter(watch, count, flags);
    const auto attempt = [&] { return watch.real_.xShmLock(file, first, count, flags); };
    const bool checkpoints = first == kWalCheckpointLock && count == 1;
    const bool reads = first >= kWalFirstReadLock && (flags & SQLITE_SHM_SHARED) != 0;
    const std::uint32_t bits = ((1U << count) - 1) << first;
    if ((flags & SQLITE_SHM_UNLOCK) != 0) {
      const int status = attempt();
      watch.wal_locks_ &= ~bits;
      if (checkpoints) watch.OnCheckpointEnded();
      if (reads && !watch.is_writing_) watch.OnReadEnded();
      return status;
    }
    watch.reads_wal_ = true;
    if (checkpoints) watch.OnCheckpointBeginning();
    if (reads && !watch.is_writing_) watch.OnReadBeginning();
    int status = attempt();
    while (checkpoints && status == SQLITE_BUSY && watch.AwaitOtherCheckpoint()) status = attempt();
    if (status == SQLITE_OK) watch.wal_locks_ |= bits;
    if (checkpoints && status != SQLITE_OK) watch.OnCheckpointEnded();
    if (first >= kWalFirstReadLock && watch.is_writing_ && watch.IsCheckpointing()) {
      watch.OnTried(FileLock::kExclusive, status);
    }
    return status;
  }

  static int Control(sqlite3_file* file, int operation, void* argument) {
    FileWatch& watch = WatchOf(file);
    if (operation == SQLITE_FCNTL_PRAGMA) {
      char** const words = static_cast<char**>(argument);
      watch.OnPragma(words[1], words[2]);
    }
    return watch.real_.xFileControl(file, operation, argument);
  }

  static int Close(sqlite3_file* file) {
    FileWatch& watch = WatchOf(file);
    file->pMethods = &watch.real_;
    watch.file_ = nullptr;
    // In exclusive locking mode nothing unlocks first.
    const int status = EndWrite(watch, watch.real_.xClose(file));
    watch.OnReadEnded();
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

bool FileWatch::IsCheckpointing() const { return (wal_locks_ & (1U << kWalCheckpointLock)) != 0; }

bool FileWatch::LooksLikeWal() const {
  char version = 0;
  real_.xRead(file_, &version, 1, kReadVersionOffset);
  return version == kWalVersion;
}

bool FileWatch::HasOtherWriter() const {
  if (!reads_wal_) {
    int is_reserved = 0;
    real_.xCheckReservedLock(file_, &is_reserved);
    return is_reserved != 0;
  }
  // The WAL's locks can only be tried.
  const auto lock = [&](int how) {
    return real_.xShmLock(file_, kWalWriteLock, 1, how | SQLITE_SHM_EXCLUSIVE);
  };
  const int status = lock(SQLITE_SHM_LOCK);
  if (status == SQLITE_OK) lock(SQLITE_SHM_UNLOCK);
  return status == SQLITE_BUSY;
}

FileWatch* FileWatch::Of(const sqlite3_file& file) {
  return file.pMethods->xLock == Methods::Lock ? &Methods::WatchOf(&file) : nullptr;
}

}  // namespace lockgraph::sqlite
