#include "run/grant.h"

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

}  // namespace

InUse::InUse(const Grant& grant, std::int64_t deadline_ns)
    : path_(grant.database + "-locks"), side_file_(path_) {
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
    while (Conflicts(grant.mode, static_cast<Mode>(mode)) &&
           locks().IsSharedElsewhere(first + mode, 1)) {
      pause();
    }
  }
  static_assert(kMaxPermits <= 1 << 16);
  for (std::size_t tries = 0; is_permit && permit_byte_ == 0;) {
    const std::uint64_t byte =
        kFirstPermitByte + (hash >> 19 << 16) + tries % PermitsOf(grant.mode);
    if (locks().TryExclusive(byte)) {
      permit_byte_ = byte;
    } else if (++tries % PermitsOf(grant.mode) == 0) {
      pause();
    }
  }
  byte_ = first + (is_permit ? kModeCount : Index(grant.mode));
  locks().Share(byte_);
}

void InUse::End() const {
  for (const std::uint64_t byte : {byte_, permit_byte_}) {
    if (byte != 0) locks().Unlock(byte);
  }
}

}  // namespace lockgraph::cli
