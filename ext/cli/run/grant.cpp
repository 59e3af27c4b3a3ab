#include "run/grant.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "core/hash.h"
#include "os/clock.h"
#include "os/files.h"
#include "os/futex.h"

namespace lockgraph::cli {
namespace {

// Far above the bytes that stand for processes.
constexpr std::uint64_t kFirstNameByte = std::uint64_t{1} << 62;
constexpr std::uint64_t kFirstPermitByte = kFirstNameByte + (kFirstNameByte >> 1);
constexpr std::int64_t kNameBytePollNs = 5 * os::kMillisecondNs;

struct flock OneByte(short type, std::uint64_t byte) {
  return {.l_type = type, .l_whence = SEEK_SET, .l_start = static_cast<off_t>(byte), .l_len = 1};
}

// The extension closes its own descriptor at a fork. A copy is the same open file, with its locks.
Descriptor CopyOwnDescriptor(const std::string& path) {
  struct stat wanted {};
  if (stat(path.c_str(), &wanted) != 0) os::FailIo("find", path);
  for (int number = 0, end = getdtablesize(); number < end; ++number) {
    struct stat found {};
    // One without FD_CLOEXEC came from whoever started this process.
    if (fstat(number, &found) == 0 && found.st_dev == wanted.st_dev &&
        found.st_ino == wanted.st_ino && fcntl(number, F_GETFD) == FD_CLOEXEC) {
      Descriptor copy(fcntl(number, F_DUPFD_CLOEXEC, STDERR_FILENO + 1));
      if (copy.number() < 0) os::FailIo("open", path);
      return copy;
    }
  }
  Fail(Cause::kIo, Printable(path), " was deleted or replaced while in use");
}

}  // namespace

InUse::InUse(const Grant& grant, std::int64_t deadline_ns) {
  const std::string path = grant.database + "-locks";
  side_file_ = CopyOwnDescriptor(path);
  const auto pause = [&] {
    if (os::MonotonicNs() >= deadline_ns) {
      Fail(Cause::kTimeout, Quote(grant.name), " was taken from another `lockgraph run`, ",
           "whose command has not ended yet");
    }
    os::Sleep(kNameBytePollNs);
  };
  // A byte for each mode, and then one for all permits.
  static_assert(kModeCount < 8);
  const std::uint64_t hash = HashBytes(HashBytes(0, grant.site), grant.name);
  const std::uint64_t first = kFirstNameByte + (hash >> 6) * 8;
  const bool is_permit = IsPermit(grant.mode);
  for (std::size_t mode = 0; mode < kModeCount + (is_permit ? 0 : 1); ++mode) {
    for (; Conflicts(grant.mode, static_cast<Mode>(mode)); pause()) {
      auto probe = OneByte(F_WRLCK, first + mode);
      if (fcntl(side_file_.number(), F_OFD_GETLK, &probe) != 0) os::FailIo("lock", path);
      if (probe.l_type == F_UNLCK) break;
    }
  }
  static_assert(kMaxPermits <= 1 << 16);
  for (std::size_t tries = 0; is_permit && permit_byte_ == 0;) {
    const std::uint64_t byte =
        kFirstPermitByte + (hash >> 19 << 16) + tries % PermitsOf(grant.mode);
    auto own = OneByte(F_WRLCK, byte);
    if (fcntl(side_file_.number(), F_OFD_SETLK, &own) == 0) {
      permit_byte_ = byte;
    } else if (errno != EAGAIN && errno != EACCES) {
      os::FailIo("lock", path);
    } else if (++tries % PermitsOf(grant.mode) == 0) {
      pause();
    }
  }
  byte_ = first + (is_permit ? kModeCount : Index(grant.mode));
  auto own = OneByte(F_RDLCK, byte_);
  if (fcntl(side_file_.number(), F_OFD_SETLK, &own) != 0) os::FailIo("lock", path);
}

void InUse::End() const {
  for (const std::uint64_t byte : {byte_, permit_byte_}) {
    auto own = OneByte(F_UNLCK, byte);
    if (byte != 0) fcntl(side_file_.number(), F_OFD_SETLK, &own);
  }
}

}  // namespace lockgraph::cli
