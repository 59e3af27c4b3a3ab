#pragma once

#include <cstdint>

#include "lock/graph_latched.h"

namespace lockgraph::lock {

// The time between a sleeper's checks on its blocker. Those further back in a queue check less
// often, as the one at the front does it for them. Each tick costs up to 0.1 ms of CPU time on a
// virtual machine, so watch.h lengthens them in a crowd.
constexpr std::int64_t kFrontTickNs = 12 * os::kMillisecondNs;
constexpr std::int64_t kBackTickNs = 50 * os::kMillisecondNs;

// In a queue that moves this fast, one waiter that falls asleep slows it so that the rest do too.
constexpr std::int64_t kBriefWaitNs = 400 * os::kMicrosecondNs;

// One blocking call's deadline, and its naps on the connection's futex.
class Sleeper {
 public:
  Sleeper(Session& session, std::int64_t timeout_ns);

  [[nodiscard]] std::int64_t deadline_ns() const { return deadline_ns_; }

  // Call having found that the wait goes on. Any later wake-up ends the nap.
  void Listen(const GraphLatched& /*latched*/) { ListenBeforeLooking(); }
  // For a caller without the latch, which looks for work after this.
  void ListenBeforeLooking() { heard_ = futex_.load() | 1U; }

  // Stays awake for a moment, as waking a sleeper takes far longer than most locks are held.
  // Returns whether it was woken.
  [[nodiscard]] bool Linger(bool at_front) const;
  // Until the futex wakeups, the tick passes or the time is up.
  void Nap(std::int64_t tick_ns) const;
  // The same for the watcher. Returns whether it ended because some process is dying.
  [[nodiscard]] bool NapAtBell(std::int64_t tick_ns) const;

  // kTimeout or kInterrupted where the call must end.
  [[nodiscard]] Cause ReasonToStop() const;

 private:
  [[nodiscard]] bool WasWoken() const {
    return (futex_.load(std::memory_order_acquire) | 1U) != heard_;
  }

  Session& session_;
  std::atomic<std::uint32_t>& futex_;
  std::int64_t deadline_ns_;
  std::uint32_t heard_ = 1;
};

}  // namespace lockgraph::lock
