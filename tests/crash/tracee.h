#pragma once

#include <sys/types.h>

#include <cstdint>
#include <functional>

namespace lockgraph::crash {

// A child process that runs only when told to. It is killed when this object goes.
class Tracee {
 public:
  // Runs `body` in the child as far as its first call of Pause().
  explicit Tracee(const std::function<void()>& body);
  ~Tracee();
  Tracee(const Tracee&) = delete;
  Tracee& operator=(const Tracee&) = delete;

  // For the child.
  static void Pause();

  // Runs one instruction. False where that brought it to its next Pause().
  [[nodiscard]] bool Step() const;
  // The same, to the start or the end of a system call.
  [[nodiscard]] bool RunToSystemCall() const;
  void RunToPause() const;
  // The address of its next instruction.
  [[nodiscard]] std::uint64_t Position() const;

 private:
  [[nodiscard]] int AwaitSignal() const;

  pid_t pid_;
};

}  // namespace lockgraph::crash
