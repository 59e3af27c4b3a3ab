#include <sched.h>

#include "os/futex.h"
#include "os/posix/system.h"

namespace lockgraph::os {

std::int64_t WallNs() { return ReadClockNs(CLOCK_REALTIME); }

std::int64_t ThreadNs() { return ReadClockNs(CLOCK_THREAD_CPUTIME_ID); }

void Yield() { sched_yield(); }

void Sleep(std::int64_t duration_ns) {
  const timespec duration = ToTimespec(duration_ns);
  nanosleep(&duration, nullptr);
}

}  // namespace lockgraph::os
