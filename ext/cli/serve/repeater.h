#pragma once

#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <functional>
#include <mutex>
#include <thread>

namespace lockgraph::cli {

// Calls a task again and again on a thread of its own, until it is destroyed.
class Repeater {
 public:
  Repeater(std::int64_t pause_ns, std::function<void()> task)
      : thread_([pause_ns, task = std::move(task)](const std::stop_token& stop) {
          std::mutex mutex;
          std::unique_lock guard(mutex);
          std::condition_variable_any stopped;
          while (!stop.stop_requested()) {
            task();
            stopped.wait_for(guard, stop, std::chrono::nanoseconds(pause_ns), [] { return false; });
          }
        }) {}

 private:
  std::jthread thread_;
};

}  // namespace lockgraph::cli
