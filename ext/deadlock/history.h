#pragma once

// The recent aborts by a detector or by prevention.

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "core/flat.h"
#include "history/event.h"
#include "lock/graph_latched.h"

namespace lockgraph::deadlock {

using PathStep = Event::Edge;

// Steps in few bytes, as a cycle may have very many.
class DeadlockPath {
 public:
  DeadlockPath() = default;
  explicit DeadlockPath(std::string bytes) : stored_(std::move(bytes)) {}

  void Add(std::string_view waiter, std::string_view blocker, std::string_view site,
           std::string_view name);
  [[nodiscard]] std::vector<PathStep> Steps(std::size_t most = SIZE_MAX) const;
  // Of those that were added.
  [[nodiscard]] std::size_t added() const { return added_; }
  [[nodiscard]] const std::string& bytes() const {
    return stored_.empty() ? out_.bytes() : stored_;
  }

 private:
  // One of these two has the steps.
  std::string stored_;
  flat::ItemWriter out_;
  std::size_t added_ = 0;
  std::string last_blocker_;
  std::string last_site_;
};

struct Deadlock {
  std::int64_t id = 0;
  std::int64_t at_us = 0;
  Method method = Method::kEdgeChasing;
  std::string victim;
  DeadlockPath path;
  std::int64_t messages = 0;
  std::int64_t latency_us = 0;
  // Empty where it cannot be known.
  std::optional<bool> phantom = false;
};

// Gives it its id and time. A full table keeps no history.
void RecordDeadlock(const GraphLatched& latched, const Deadlock& deadlock);
std::vector<Deadlock> ReadDeadlocks(const GraphLatched& latched);

}  // namespace lockgraph::deadlock
