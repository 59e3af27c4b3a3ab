#pragma once

#include <atomic>
#include <cstddef>
#include <functional>

#include "harness/shared.h"

namespace lockgraph::bench {

// What a worker's function is handed. It sets itself up, calls Start(), and loops while Running().
// Results go in a Shared array, under index().
class Worker {
 public:
  struct Signals;
  Worker(std::size_t index, Signals& signals);

  [[nodiscard]] std::size_t index() const { return index_; }
  // Returns when every worker has called it.
  void Start() const;
  [[nodiscard]] bool Running() const { return !stop_.load(std::memory_order_relaxed); }

 private:
  std::size_t index_;
  Signals& signals_;
  const std::atomic<bool>& stop_;
};

struct Crew {
  std::size_t workers;
  double seconds;        // Ends sooner where every worker has returned.
  bool threads = false;  // Threads of one child process, instead of a process each.
  std::function<void(double elapsed_seconds)> each_second;  // Optional, for progress.
};

// Returns the seconds from the common start until the workers were told to stop. Gives up, and
// kills the rest, where one throws, crashes or does not stop.
double RunWorkers(const Crew& crew, const std::function<void(const Worker&)>& body);

}  // namespace lockgraph::bench
