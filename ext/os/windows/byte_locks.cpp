#include "os/clock.h"
#include "os/files.h"
#include "os/futex.h"
#include "os/windows/win32.h"

namespace lockgraph::os {
namespace {

bool TryLock(const OpenFile& file, std::string_view path, DWORD kind, std::uint64_t first,
             std::uint64_t count) {
  OVERLAPPED position = At(first);
  if (LockFileEx(HandleOf(file), kind | LOCKFILE_FAIL_IMMEDIATELY, 0, Low(count), High(count),
                 &position) != 0) {
    return true;
  }
  if (GetLastError() != ERROR_LOCK_VIOLATION) FailWindows("lock", path);
  return false;
}

void Free(const OpenFile& file, std::uint64_t first, std::uint64_t count) {
  OVERLAPPED position = At(first);
  UnlockFileEx(HandleOf(file), 0, Low(count), High(count), &position);
}

bool IsRefused(const OpenFile& file, std::string_view path, DWORD kind, std::uint64_t first,
               std::uint64_t count) {
  if (count == 0) count = INT64_MAX - first;
  if (!TryLock(file, path, kind, first, count)) return true;
  Free(file, first, count);
  return false;
}

}  // namespace

ByteLocks ByteLocks::BesideContent(const OpenFile& file, std::string_view path) {
  ByteLocks locks(file, path);
  locks.origin_ = std::uint64_t{1} << 32;
  return locks;
}

bool ByteLocks::TryExclusive(std::uint64_t first, std::uint64_t count) const {
  return TryLock(file_, path_, LOCKFILE_EXCLUSIVE_LOCK, origin_ + first, count);
}

// Only an IsSharedElsewhere() can be in the way, for a moment.
void ByteLocks::Share(std::uint64_t byte) const {
  const std::int64_t deadline_ns = DeadlineAfter(10 * kSecondNs);
  while (!TryLock(file_, path_, 0, origin_ + byte, 1)) {
    if (MonotonicNs() > deadline_ns) FailWindows("lock", path_);
    Sleep(kMillisecondNs);
  }
}

void ByteLocks::Unlock(std::uint64_t byte) const noexcept { Free(file_, origin_ + byte, 1); }

bool ByteLocks::IsExclusiveElsewhere(std::uint64_t first, std::uint64_t count) const {
  return IsRefused(file_, path_, 0, origin_ + first, count);
}

bool ByteLocks::IsSharedElsewhere(std::uint64_t first, std::uint64_t count) const {
  return IsRefused(file_, path_, LOCKFILE_EXCLUSIVE_LOCK, origin_ + first, count);
}

}  // namespace lockgraph::os
