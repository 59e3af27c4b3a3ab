#pragma once

// A hint that a process has died, so that a waiter need not sleep out its tick. It may come early,
// needlessly or not at all. A system with no such notice leaves DeathBell empty, and has
// AwaitDeathBell() call FutexWait() and return false.

#include <atomic>
#include <cstdint>

namespace lockgraph::os {

// What a live process stores in the word before FutexWake(). The kernel alters a word that holds a
// thread's id, and this is too large for one.
constexpr std::uint32_t kBellRungByHand = 1U << 29;

// A word in shared memory, which must stay mapped for as long as this object exists.
class DeathBell {
 public:
  explicit DeathBell(const std::atomic<std::uint32_t>& word) : word_(word) {}
  ~DeathBell();
  DeathBell(const DeathBell&) = delete;
  DeathBell& operator=(const DeathBell&) = delete;

  // Has the kernel wake one sleeper on the word if the process ends while this thread runs. A
  // thread has one bell, the last that it armed.
  void Arm() const noexcept;

 private:
  const std::atomic<std::uint32_t>& word_;
};

// Sleeps while the word is 0. Returns whether it was woken, as opposed to timed out or interrupted.
bool AwaitDeathBell(const std::atomic<std::uint32_t>& word, std::int64_t duration_ns);

}  // namespace lockgraph::os
