#include "os/boot.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <sstream>

#include "os/clock.h"
#include "os/files.h"

namespace lockgraph::os {
namespace {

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
  const PrivateDescriptor file(path, O_RDONLY);
  BootId id = {ReadShortFile(file, path).substr(0, kUuidBytes)};
  struct statfs system {};
  id.from_kernel = fstatfs(file.number(), &system) == 0 && system.f_type == PROC_SUPER_MAGIC;
  return id;
}

Instant Now() { return {BootNs(), ReadClockNs(CLOCK_REALTIME)}; }

bool HasRebootedSince(Instant then) {
  const Instant now = Now();
  return now.uptime_ns < then.uptime_ns || now.wall_ns - now.uptime_ns > then.wall_ns;
}

void ReadClockOffsets() {
  if (!SharesClocksWithChildren()) return;
  const std::string path = "/proc/self/timens_offsets";
  std::istringstream lines(ReadShortFile(PrivateDescriptor(path, O_RDONLY), path));
  lines.imbue(std::locale::classic());
  std::string clock;
  for (std::int64_t seconds = 0, nanoseconds = 0; lines >> clock >> seconds >> nanoseconds;) {
    if (clock == "monotonic") monotonic_offset_ns = seconds * kSecondNs + nanoseconds;
    if (clock == "boottime") boot_offset_ns = seconds * kSecondNs + nanoseconds;
  }
}

}  // namespace lockgraph::os
