#include "lock/sleeper.h"

#include "os/death_watch.h"
#include "os/futex.h"

namespace lockgraph::lock {
namespace {

constexpr int kFrontSpins = 60;
constexpr std::int64_t kLingerNs = 50 * os::kMicrosecondNs;

}  // namespace

Sleeper::Sleeper(Session& session, std::int64_t timeout_ns)
    : session_(session),
      futex_(session.slot().futex.wakeups),
      deadline_ns_(timeout_ns == os::kForeverNs ? timeout_ns : os::DeadlineAfter(timeout_ns)) {}

bool Sleeper::Linger(bool at_front) const {
  for (int spin = 0; at_front && spin < kFrontSpins; ++spin) {
    if (WasWoken()) return true;
    os::Pause();
  }
  const std::int64_t length_ns = !at_front && session_.waited_briefly ? kBriefWaitNs : kLingerNs;
  const std::int64_t until_ns = std::min(deadline_ns_, os::DeadlineAfter(length_ns));
  while (!WasWoken()) {
    if (os::MonotonicNs() >= until_ns) return false;
    os::Yield();
  }
  return true;
}

void Sleeper::Nap(std::int64_t tick_ns) const {
  const std::int64_t duration_ns = std::min(tick_ns, deadline_ns_ - os::MonotonicNs());
  if (duration_ns > 0 && (futex_.fetch_or(1) | 1U) == heard_)
    os::FutexWait(futex_, heard_, duration_ns);
  futex_.fetch_and(~1U);
}

bool Sleeper::NapAtBell(std::int64_t tick_ns) const {
  const std::int64_t duration_ns = std::min(tick_ns, deadline_ns_ - os::MonotonicNs());
  std::atomic<std::uint32_t>& bell = session_.header().sleepers.bell;
  // Before the counter turns odd, as whoever finds it so goes on to read these.
  bell = 0;
  session_.slot().is_at_bell = true;
  const bool woken = duration_ns > 0 && (futex_.fetch_or(1) | 1U) == heard_ &&
                     os::AwaitDeathBell(bell, duration_ns);
  futex_.fetch_and(~1U);
  session_.slot().is_at_bell = false;
  return woken && bell == 0;
}

Cause Sleeper::ReasonToStop() const {
  const bool interrupted = session_.interrupted()();
  const std::int64_t left_ns = interrupted ? 0 : deadline_ns_ - os::MonotonicNs();
  session_.set_latch_timeout(left_ns);
  if (interrupted) return Cause::kInterrupted;
  return left_ns <= 0 ? Cause::kTimeout : Cause::kNone;
}

}  // namespace lockgraph::lock
