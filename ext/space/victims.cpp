#include "space/victims.h"

#include "os/failure_point.h"
#include "space/endings.h"
#include "space/reaper.h"
#include "space/sites.h"
#include "table/txns.h"

namespace lockgraph::space {
namespace {

constexpr std::size_t kStepsInMessage = 4;

std::string TellPath(const Path& path) {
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

const Request* FindWaitOf(Session& session, const WaitEdge& edge) {
  const Txn* node = table::FindTxn(session, edge.waiter);
  if (node == nullptr) return nullptr;
  if (const Request* own = table::FindWait(session, *node, edge.wait)) return own;
  for (const Txn& follower : table::FollowersOf(session, *node)) {
    if (const Request* joined = table::FindWait(session, follower, edge.wait)) return joined;
  }
  return nullptr;
}

bool ReapAlong(Session& session, std::span<const WaitEdge> edges) {
  const auto reap = [&](TxnId id) {
    const Txn* node = table::FindTxn(session, id);
    if (node == nullptr) return false;
    for (const Txn& follower : table::FollowersOf(session, *node)) {
      if (ReapIfGone(session, follower)) return true;
    }
    return ReapIfGone(session, *node);
  };
  for (const WaitEdge& edge : edges) {
    if (reap(edge.waiter)) return true;
  }
  // On a cycle every blocker is also a waiter.
  return !edges.empty() && edges.back().blocker != edges.front().waiter &&
         reap(edges.back().blocker);
}

Path DescribePath(Session& session, std::span<const WaitEdge> edges) {
  Path path;
  for (const WaitEdge& edge : edges) {
    const Request* wait = FindWaitOf(session, edge);
    const Txn* blocker = table::FindTxn(session, edge.blocker);
    if (wait == nullptr || blocker == nullptr) session.file().FailDamaged();
    path.Add(NodeOf(session, session[wait->txn]).name.view(), blocker->name.view(),
             SiteName(session, edge.site), session[wait->resource].name());
  }
  return path;
}

void AbortVictim(Session& session, const Txn& victim, Cause cause, Deadlock deadlock) {
  deadlock.victim = victim.name.view();
  std::string_view why = "is the victim of a cycle: ";
  if (cause == Cause::kDied) why = "may not wait for an older transaction: ";
  if (cause == Cause::kWounded) why = "is in the way of an older transaction: ";
  Abort(session, victim, cause, Concat(why, TellPath(deadlock.path)));
  os::FailurePoint("victim.aborted");
  if (deadlock.phantom == true) session.Count(Stat::kPhantoms);
  RecordDeadlock(session, deadlock);
  if (session.victims) session.victims->push_back(std::move(deadlock.victim));
}

}  // namespace lockgraph::space
