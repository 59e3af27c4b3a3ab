#include "os/futex.h"

#include <linux/futex.h>
#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <climits>

#include "os/clock.h"

namespace lockgraph::os {
namespace {

timespec ToTimespec(std::int64_t duration_ns) {
  return {duration_ns / kSecondNs, duration_ns % kSecondNs};
}

}  // namespace

void FutexWait(const std::atomic<std::uint32_t>& word, std::uint32_t expected,
               std::int64_t duration_ns) {
  const timespec duration = ToTimespec(duration_ns);
  syscall(SYS_futex, &word, FUTEX_WAIT, expected, &duration, nullptr, 0);
}

void FutexWake(const std::atomic<std::uint32_t>& word) {
  syscall(SYS_futex, &word, FUTEX_WAKE, INT_MAX, nullptr, nullptr, 0);
}

void Yield() { sched_yield(); }

void Sleep(std::int64_t duration_ns) {
  const timespec duration = ToTimespec(duration_ns);
  nanosleep(&duration, nullptr);
}

}  // namespace lockgraph::os
