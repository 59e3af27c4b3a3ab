// The calls that only Linux has. Those that glibc 2.17 lacks go through syscall().

#include <linux/futex.h>
#include <linux/magic.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <climits>
#include <sstream>

#include "os/boot.h"
#include "os/files.h"
#include "os/futex.h"
#include "os/posix/system.h"

namespace lockgraph::os {
namespace {

// What this process's time namespace adds. Without it, times in the side file mean the same to all.
std::atomic<std::int64_t> monotonic_offset_ns = 0;
std::atomic<std::int64_t> boot_offset_ns = 0;

// Empty where the file is missing or forbidden. A passing shortage must not look like that.
std::string ReadShortFile(const PrivateDescriptor& file, std::string_view path) {
  if (!file.valid()) {
    if (errno == EMFILE || errno == ENFILE || errno == ENOMEM) FailIo("open", path);
    return {};
  }
  std::array<char, 256> text{};
  const ssize_t size = read(file.number(), text.data(), text.size());
  if (size < 0) FailIo("read", path);
  return {text.data(), static_cast<std::size_t>(size)};
}

// The kernel shows the offsets that a process's children get, which unshare() parts from its own.
bool SharesClocksWithChildren() {
  struct stat own {};
  struct stat children {};
  return stat("/proc/self/ns/time", &own) == 0 &&
         stat("/proc/self/ns/time_for_children", &children) == 0 && own.st_ino == children.st_ino;
}

}  // namespace

BootId ReadBootId() {
  constexpr std::size_t kUuidBytes = 36;
  const std::string path = "/proc/sys/kernel/random/boot_id";
  const PrivateDescriptor file(path, Access::kRead);
  BootId id = {ReadShortFile(file, path).substr(0, kUuidBytes)};
  struct statfs system {};
  id.from_kernel = fstatfs(file.number(), &system) == 0 && system.f_type == PROC_SUPER_MAGIC;
  return id;
}

void ReadClockOffsets() {
  if (!SharesClocksWithChildren()) return;
  const std::string path = "/proc/self/timens_offsets";
  std::istringstream lines(ReadShortFile(PrivateDescriptor(path, Access::kRead), path));
  lines.imbue(std::locale::classic());
  std::string clock;
  for (std::int64_t seconds = 0, nanoseconds = 0; lines >> clock >> seconds >> nanoseconds;) {
    if (clock == "monotonic") monotonic_offset_ns = seconds * kSecondNs + nanoseconds;
    if (clock == "boottime") boot_offset_ns = seconds * kSecondNs + nanoseconds;
  }
}

std::int64_t MonotonicNs() { return ReadClockNs(CLOCK_MONOTONIC) - monotonic_offset_ns; }

std::int64_t BootNs() { return ReadClockNs(CLOCK_BOOTTIME) - boot_offset_ns; }

std::int64_t WallUs() { return ReadClockNs(CLOCK_REALTIME_COARSE) / kMicrosecondNs; }

void FutexWait(const std::atomic<std::uint32_t>& word, std::uint32_t expected,
               std::int64_t duration_ns) {
  const timespec duration = ToTimespec(duration_ns);
  syscall(SYS_futex, &word, FUTEX_WAIT, expected, &duration, nullptr, 0);
}

void FutexWake(const std::atomic<std::uint32_t>& word) {
  syscall(SYS_futex, &word, FUTEX_WAKE, INT_MAX, nullptr, nullptr, 0);
}

std::string ProgramName() { return program_invocation_short_name; }

std::uint64_t RandomBits() {
  std::uint64_t bits = 0;
  const bool drawn = syscall(SYS_getrandom, &bits, sizeof bits, GRND_NONBLOCK) == sizeof bits;
  return drawn ? bits : static_cast<std::uint64_t>(MonotonicNs());
}

void KeepFromChildren(void* mapping, std::size_t bytes) { madvise(mapping, bytes, MADV_DONTFORK); }

std::optional<std::string_view> NetworkFileSystemOf(const std::string& path) {
  // FUSE and 9P are left out: they also bring local folders into sandboxes and virtual machines.
  static constexpr auto kSystems = std::to_array<std::pair<std::uint32_t, std::string_view>>({
      {0x6969, "NFS"},
      {0x517B, "SMB"},
      {0xFF534D42, "SMB"},
      {0xFE534D42, "SMB"},
      {0x00C36400, "CephFS"},
      {0x5346414F, "AFS"},
      {0x6B414653, "AFS"},
      {0x0BD00BD0, "Lustre"},
      {0x47504653, "GPFS"},
      {0x01161970, "GFS2"},
      {0x7461636F, "OCFS2"},
  });
  struct statfs system {};
  if (statfs(path.c_str(), &system) != 0) return std::nullopt;
  for (const auto& [magic, name] : kSystems) {
    if (magic == static_cast<std::uint32_t>(system.f_type)) return name;
  }
  return std::nullopt;
}

std::int64_t ChangedAtNs(const char* path) {
  struct stat status {};
  if (stat(path, &status) != 0) return 0;
  return status.st_ctim.tv_sec * kSecondNs + status.st_ctim.tv_nsec;
}

}  // namespace lockgraph::os
