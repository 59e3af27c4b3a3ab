#pragma once

#include <cstdint>

namespace lockgraph::os {

constexpr std::int64_t kMicrosecondNs = 1000;
constexpr std::int64_t kMillisecondNs = 1'000'000;
constexpr std::int64_t kSecondNs = 1'000'000'000;
constexpr std::int64_t kForeverNs = INT64_MAX;

// All timeouts use this clock, so that setting the time of day changes none of them.
std::int64_t MonotonicNs();

// Leases between hosts use this one, which goes on while the machine is suspended.
std::int64_t BootNs();

std::int64_t WallNs();
// The time of day to a few milliseconds, for display. It costs a fifth of the exact one.
std::int64_t WallUs();

// The processor time that this thread has used.
std::int64_t ThreadNs();

// The monotonic time that lies `duration_ns` ahead, or kForeverNs.
inline std::int64_t DeadlineAfter(std::int64_t duration_ns) {
  std::int64_t deadline = 0;
  return __builtin_add_overflow(MonotonicNs(), duration_ns, &deadline) ? kForeverNs : deadline;
}

}  // namespace lockgraph::os
