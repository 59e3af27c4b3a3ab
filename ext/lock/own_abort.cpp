#include "lock/own_abort.h"

#include <algorithm>

#include "lock/endings.h"
#include "lock/sites.h"
#include "os/futex.h"
#include "table/blob.h"

namespace lockgraph::lock {
namespace {

constexpr std::size_t kHoldsInMessage = 5;

constexpr std::int64_t kShortestPauseNs = 100 * os::kMicrosecondNs;
constexpr std::int64_t kLongestPauseNs = 2 * os::kMillisecondNs;
// Where detection is left to thin out a crowd, each member is a victim only every few milliseconds.
constexpr std::int64_t kQuickSuccessionNs = 10 * os::kMillisecondNs;

// By the other scopes, which have few requests left after an abort.
std::size_t CountLastingHolds(const GraphLatched& latched) {
  std::size_t count = latched.own().request_count;
  for (const Scope scope : {Scope::kTransaction, Scope::kFileLock}) {
    for ([[maybe_unused]] const Request& other : table::RequestsOf(latched, latched.own(), scope))
      --count;
  }
  return count;
}

std::string DescribeKeptHolds(const GraphLatched& latched) {
  const Txn& own = latched.own();
  std::string listed;
  std::size_t count = 0;
  for (const Request& hold : table::RequestsOf(latched, own, Scope::kConnection)) {
    if (++count > kHoldsInMessage) break;
    const Resource& resource = latched[hold.resource];
    listed += Concat(count > 1 ? ", " : "", DescribeLock(latched, resource.site, resource.name()));
  }
  if (count == 0) return "";
  if (count > kHoldsInMessage) {
    listed += Concat(" and ", CountLastingHolds(latched) - kHoldsInMessage, " more");
  }
  return Concat("; it still holds ", listed, ", so call lock_release_all() before trying again");
}

}  // namespace

bool TakeAbort(const GraphLatched& latched) {
  const Txn& own = latched.own();
  const Cause cause = own.abort.cause;
  if (cause == Cause::kNone) return false;
  // A kill that came during a commit has left the holds.
  if (cause == Cause::kKilled) RunCleanup(latched, own, table::Cleanup::kDropAll);
  DropHolds(latched, own, Scope::kTransaction);
  // In this order, so that the abort is in one place or both wherever an allocation fails.
  latched.session().reported_abort =
      Error(cause, DescribeAbort(latched, own) + DescribeKeptHolds(latched));
  own.abort.reported_cause = cause;
  ClearAbort(latched);

  const std::int64_t now_ns = os::MonotonicNs();
  const bool again = now_ns < latched.session().paused_until_ns + kQuickSuccessionNs;
  latched.session().pause_ns =
      again ? std::clamp(2 * latched.session().pause_ns, kShortestPauseNs, kLongestPauseNs) : 0;
  latched.session().paused_until_ns = now_ns + latched.session().pause_ns;
  return true;
}

void PauseBeforeRetry(Session& session, std::int64_t timeout_ns) {
  if (session.pause_ns == 0 || timeout_ns <= kLongestPauseNs) return;
  const bool starts_again = table::Latched(session, session.slot().latch, [&] {
    return session.own().abort.retrying && session.own().request_count == 0;
  });
  const std::int64_t left_ns = session.paused_until_ns - os::MonotonicNs();
  if (starts_again && left_ns > 0) os::Sleep(left_ns);
}

void ClearAbort(const GraphLatched& latched) {
  table::WriteBlob(latched, latched.own().abort.detail, {});
  table::Latched(latched, latched.slot().latch,
                 [&] { latched.Set(latched.own().abort.cause, Cause::kNone); });
}

void RaiseReportedAbort(const Session& session) {
  if (session.reported_abort) throw Error(*session.reported_abort);
  session.file().FailDamaged();
}

void ReportAbort(const GraphLatched& latched) {
  if (TakeAbort(latched)) RaiseReportedAbort(latched);
}

Cause PendingAbort(Session& session) {
  return table::Latched(session, session.slot().latch, [&] { return session.own().abort.cause; });
}

}  // namespace lockgraph::lock
