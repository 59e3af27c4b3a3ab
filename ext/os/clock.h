#pragma once

#include <atomic>
#include <cstdint>
#include <ctime>

namespace lockgraph::os {

constexpr std::int64_t kMicrosecondNs = 1000;
constexpr std::int64_t kMillisecondNs = 1'000'000;
constexpr std::int64_t kSecondNs = 1'000'000'000;
constexpr std::int64_t kForeverNs = INT64_MAX;

inline std::int64_t ReadClockNs(clockid_t clock) {
  timespec now{};
  clock_gettime(clock, &now);
  return now.tv_sec * kSecondNs + now.tv_nsec;
}

// What this process's time namespace adds. Without it, times in the side file mean the same to all.
inline std::atomic<std::int64_t> monotonic_offset_ns = 0;
inline std::atomic<std::int64_t> boot_offset_ns = 0;

// All timeouts use this clock, so that setting the time of day changes none of them.
inline std::int64_t MonotonicNs() { return ReadClockNs(CLOCK_MONOTONIC) - monotonic_offset_ns; }

// Leases between hosts use this one, which goes on while the machine is suspended.
inline std::int64_t BootNs() { return ReadClockNs(CLOCK_BOOTTIME) - boot_offset_ns; }

// The time of day to a few milliseconds, for display. It costs a fifth of the exact one.
inline std::int64_t WallUs() { return ReadClockNs(CLOCK_REALTIME_COARSE) / kMicrosecondNs; }

// The monotonic time that lies `duration_ns` ahead, or kForeverNs.
inline std::int64_t DeadlineAfter(std::int64_t duration_ns) {
  std::int64_t deadline = 0;
  return __builtin_add_overflow(MonotonicNs(), duration_ns, &deadline) ? kForeverNs : deadline;
}

}  // namespace lockgraph::os
