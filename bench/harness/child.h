#pragma once

#include <sys/types.h>

#include <array>
#include <csignal>
#include <functional>

#include "harness/shared.h"

namespace lockgraph::bench {

// A forked process that runs a function, and outlives neither this object nor its parent.
// It must open its own SQLite connections, and none to a file on which the parent holds an SQLite
// lock, as every open WAL connection does.
class Child {
 public:
  explicit Child(const std::function<void()>& body);
  Child(const Child&) = delete;
  Child& operator=(const Child&) = delete;
  ~Child() { Kill(); }

  [[nodiscard]] pid_t pid() const { return pid_; }
  // Both give up, with the child's own message, where it threw or crashed.
  bool Finished();
  void Join();
  // Returns once it is gone.
  void Kill(int signal = SIGKILL);

 private:
  bool Reap(int flags);

  Shared<std::array<char, 1024>> error_;
  pid_t pid_;
  bool gone_ = false;
};

// Has the kernel send this signal when `parent` ends, or exits now where it already has.
void DieWith(pid_t parent, int signal);

// The cores that the benchmark was started on.
std::size_t CoreCount();
// Keeps a process or thread (0: this one) on `count` of those cores. `first` wraps around.
void Pin(pid_t task, std::size_t first, std::size_t count = 1);

}  // namespace lockgraph::bench
