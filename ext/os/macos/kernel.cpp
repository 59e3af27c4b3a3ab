// The calls that only Darwin has.

#include <mach/vm_inherit.h>
#include <sys/mman.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/sysctl.h>

#include <algorithm>
#include <array>
#include <cstdlib>

#include "os/boot.h"
#include "os/files.h"
#include "os/futex.h"
#include "os/posix/system.h"

// libc++ waits through these too. Their public names need macOS 14.4.
extern "C" int __ulock_wait(std::uint32_t operation, const void* word, std::uint64_t expected,
                            std::uint32_t timeout_us);
extern "C" int __ulock_wake(std::uint32_t operation, const void* word, std::uint64_t unused);

namespace lockgraph::os {
namespace {

constexpr std::uint32_t kCompareAndWaitShared = 3;
constexpr std::uint32_t kWakeAll = 0x100;

}  // namespace

BootId ReadBootId() {
  std::array<char, 64> text{};
  std::size_t size = text.size() - 1;
  if (sysctlbyname("kern.bootsessionuuid", text.data(), &size, nullptr, 0) != 0) return {};
  return {text.data(), true};
}

void ReadClockOffsets() {}

std::int64_t MonotonicNs() { return ReadClockNs(CLOCK_UPTIME_RAW); }

std::int64_t BootNs() { return ReadClockNs(CLOCK_MONOTONIC_RAW); }

std::int64_t WallUs() { return WallNs() / kMicrosecondNs; }

void FutexWait(const std::atomic<std::uint32_t>& word, std::uint32_t expected,
               std::int64_t duration_ns) {
  // 0 would mean for ever.
  const auto timeout_us = std::clamp<std::int64_t>(duration_ns / kMicrosecondNs, 1, UINT32_MAX);
  __ulock_wait(kCompareAndWaitShared, &word, expected, static_cast<std::uint32_t>(timeout_us));
}

void FutexWake(const std::atomic<std::uint32_t>& word) {
  __ulock_wake(kCompareAndWaitShared | kWakeAll, &word, 0);
}

std::string ProgramName() { return getprogname(); }

std::uint64_t RandomBits() {
  std::uint64_t bits = 0;
  arc4random_buf(&bits, sizeof bits);
  return bits;
}

void KeepFromChildren(void* mapping, std::size_t bytes) {
  minherit(mapping, bytes, VM_INHERIT_NONE);
}

std::optional<std::string_view> NetworkFileSystemOf(const std::string& path) {
  struct statfs system {};
  if (statfs(path.c_str(), &system) != 0 || (system.f_flags & MNT_LOCAL) != 0) return std::nullopt;
  return "a network volume";
}

std::int64_t ChangedAtNs(const char* path) {
  struct stat status {};
  if (stat(path, &status) != 0) return 0;
  return status.st_ctimespec.tv_sec * kSecondNs + status.st_ctimespec.tv_nsec;
}

}  // namespace lockgraph::os
