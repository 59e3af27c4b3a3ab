#include "deadlock/victims.h"

#include "lock/endings.h"
#include "lock/reaper.h"
#include "lock/sites.h"
#include "os/failure_point.h"
#include "table/txns.h"

namespace lockgraph::deadlock {
namespace {

constexpr std::size_t kStepsInMessage = 4;

std::string TellPath(const DeadlockPath& path) {
  std::string told;
  for (const PathStep& step : path.Steps(kStepsInMessage)) {
    told += Concat(told.empty() ? "" : ", ", Printable(step.waiter), " waits for ",
                   Printable(step.blocker), " on ", Quote(step.name));
    if (step.site != "local") told += Concat(" at site ", Quote(step.site));
  }
  if (path.added() > kStepsInMessage) {
    told += Concat(", and ", path.added() - kStepsInMessage, " more in lock_deadlocks");
  }
  return told;
}

}  // namespace

const Request* FindWaitOf(const GraphLatched& latched, const WaitEdge& edge) {
  const Txn* node = table::FindTxn(latched, edge.waiter);
  if (node == nullptr) return nullptr;
  if (const Request* own = table::FindWait(latched, *node, edge.wait)) return own;
  for (const Txn& follower : table::FollowersOf(latched, *node)) {
    if (const Request* joined = table::FindWait(latched, follower, edge.wait)) return joined;
  }
  return nullptr;
}

bool ReapAlong(const GraphLatched& latched, std::span<const WaitEdge> edges) {
  const auto reap = [&](TxnId id) {
    const Txn* node = table::FindTxn(latched, id);
    if (node == nullptr) return false;
    for (const Txn& follower : table::FollowersOf(latched, *node)) {
      if (ReapIfGone(latched, follower)) return true;
    }
    return ReapIfGone(latched, *node);
  };
  for (const WaitEdge& edge : edges) {
    if (reap(edge.waiter)) return true;
  }
  // On a cycle every blocker is also a waiter.
  return !edges.empty() && edges.back().blocker != edges.front().waiter &&
         reap(edges.back().blocker);
}

DeadlockPath DescribePath(const GraphLatched& latched, std::span<const WaitEdge> edges) {
  DeadlockPath path;
  for (const WaitEdge& edge : edges) {
    const Request* wait = FindWaitOf(latched, edge);
    const Txn* blocker = table::FindTxn(latched, edge.blocker);
    if (wait == nullptr || blocker == nullptr) latched.file().FailDamaged();
    path.Add(NodeOf(latched, latched[wait->txn]).name.view(), blocker->name.view(),
             SiteName(latched, edge.site), latched[wait->resource].name());
  }
  return path;
}

void AbortVictim(const GraphLatched& latched, const Txn& victim, Cause cause, Deadlock deadlock) {
  deadlock.victim = victim.name.view();
  std::string_view why = "is the victim of a cycle: ";
  if (cause == Cause::kDied) why = "may not wait for an older transaction: ";
  if (cause == Cause::kWounded) why = "is in the way of an older transaction: ";
  Abort(latched, victim, cause, Concat(why, TellPath(deadlock.path)),
        [&](std::size_t most) { return deadlock.path.Steps(most); });
  os::FailurePoint("victim.aborted");
  if (deadlock.phantom == true) latched.Count(Stat::kPhantoms);
  RecordDeadlock(latched, deadlock);
  if (latched.session().victims) latched.session().victims->push_back(std::move(deadlock.victim));
}

}  // namespace lockgraph::deadlock
