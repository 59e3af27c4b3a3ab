#pragma once

#include <algorithm>

#include "os/clock.h"

namespace lockgraph::cluster {

// Spaces out a task whose cost grows with the table, so that it takes a hundredth of a core at
// most.
class Pacer {
 public:
  explicit Pacer(std::int64_t least_pause_ns = 0) : least_pause_ns_(least_pause_ns) {}

  template <typename Task>
  void RunIfDue(Task&& task) {
    if (os::MonotonicNs() < next_ns_) return;
    const std::int64_t before_ns = os::ThreadNs();
    task();
    const std::int64_t cost_ns = os::ThreadNs() - before_ns;
    next_ns_ = os::DeadlineAfter(std::max(least_pause_ns_, kPausePerCost * cost_ns));
  }

 private:
  static constexpr std::int64_t kPausePerCost = 100;

  std::int64_t least_pause_ns_;
  std::int64_t next_ns_ = 0;
};

}  // namespace lockgraph::cluster
