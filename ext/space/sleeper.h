#pragma once

#include <cstdint>

#include "space/session.h"

namespace lockgraph::space {

// The time between a sleeper's checks on its blocker. Those further back in a queue check less
// often, as the one at the front does it for them. A death is noticed in half a tick on average,
// and each tick costs up to 0.1 ms of CPU time on a virtual machine.
constexpr std::int64_t kFrontTickNs = 12 * os::kMillisecondNs;
constexpr std::int64_t kBackTickNs = 50 * os::kMillisecondNs;

// One blocking call's deadline, and its naps on the connection's bell.
class Sleeper {
 public:
  Sleeper(Session& session, std::int64_t timeout_ns);

  [[nodiscard]] std::int64_t deadline_ns() const { return deadline_ns_; }

  // Call under the graph latch, having found that the wait goes on. Any later ring ends the nap.
  void Listen() { heard_ = bell_.load() | 1U; }

  // Stays awake for a moment, as waking a sleeper takes far longer than most locks are held.
  // Returns whether the bell rang.
  [[nodiscard]] bool Linger(bool at_front) const;
  // Until the bell rings, the tick passes or the time is up.
  void Nap(std::int64_t tick_ns) const;

  // kTimeout or kInterrupted where the call must end. No latch may be held.
  [[nodiscard]] Cause ReasonToStop() const;

 private:
  [[nodiscard]] bool Rang() const { return (bell_.load(std::memory_order_acquire) | 1U) != heard_; }

  Session& session_;
  std::atomic<std::uint32_t>& bell_;
  std::int64_t deadline_ns_;
  std::uint32_t heard_ = 1;
};

}  // namespace lockgraph::space
