#include "space/endings.h"

#include "os/failure_point.h"
#include "space/hosts.h"
#include "space/in_doubt.h"
#include "table/blob.h"
#include "table/queues.h"
#include "table/txns.h"

namespace lockgraph::space {
namespace {

using table::Chore;

void DropRequests(Session& session, const Txn& txn, bool holds_too) {
  table::WithTxnLatch(session, txn, [&] {
    // Waits first and from the back, or freeing one request could grant the next.
    while (const table::Wait* wait = table::WaitsOf(session, txn).Last()) {
      DropRequest(session, session[wait->request]);
    }
    if (!holds_too) return;
    for (const Request& hold : table::RequestsOf(session, txn)) DropRequest(session, hold);
  });
}

void ReleaseFollowers(Session& session, const Txn& leader) {
  for (const Txn& follower : table::FollowersOf(session, leader)) {
    table::SetLeader(session, follower, nullptr);
    session.Commit();
    // On its own it has another age, which prevention has yet to look at.
    session.header().unsettled = true;
  }
}

Stat StatOf(Cause cause) {
  switch (cause) {
    case Cause::kDeadlock:
      return Stat::kDeadlocks;
    case Cause::kDied:
      return Stat::kDied;
    case Cause::kWounded:
      return Stat::kWounded;
    case Cause::kKilled:
      return Stat::kKilled;
    default:
      return Stat::kLeasesLost;
  }
}

}  // namespace

void DropRequest(Session& session, const Request& request) {
  const table::Partition& partition = PartitionOf(session.header(), session[request.resource]);
  table::Latched(session, partition.latch, [&] {
    const Resource* contended = table::RemoveRequest(session, request);
    os::FailurePoint("queue.removed");
    if (contended == nullptr) return;
    if (session.postponed_grants) {
      session.postponed_grants->emplace_back(contended->site, contended->name());
    } else {
      table::GrantWaiters(session, *contended);
    }
  });
}

void Rescan(Session& session, SiteId site, std::string_view name) {
  const table::Key key(session.header(), site, name);
  table::Latched(session, key.partition.latch, [&] {
    if (const Resource* resource = FindResource(session, key)) GrantWaiters(session, *resource);
  });
}

std::int64_t DropHolds(Session& session, const Txn& txn, Scope scope) {
  return table::WithTxnLatch(session, txn, [&] {
    std::int64_t dropped = 0;
    for (const Request& request : table::RequestsOf(session, txn)) {
      if (request.scope != scope || request.wait) continue;
      dropped += request.count;
      DropRequest(session, request);
    }
    return dropped;
  });
}

std::int64_t CountHolds(Session& session, const Txn& txn) {
  return table::WithTxnLatch(session, txn, [&] {
    std::int64_t holds = 0;
    for (const Request& request : table::RequestsOf(session, txn)) {
      if (!request.wait) holds += request.count;
    }
    return holds;
  });
}

void DoChore(Session& session, const Txn& txn, Chore chore) {
  session.Set(txn.chore, chore);
  session.Commit();
  FinishChore(session, txn);
}

void FinishChore(Session& session, const Txn& txn) {
  const Chore chore = txn.chore;
  if (chore == Chore::kNone) return;
  os::FailurePoint("chore.noted");
  if (chore == Chore::kRefuseWaiters) {
    RefuseWaiters(session, txn);
  } else {
    DropRequests(session, txn, chore != Chore::kDropWaits);
    table::TrimJournal(session, txn.refusals, 0, 0);
  }
  if (txn.sleeper) session.Ring(session[txn.sleeper]);
  if (chore == Chore::kEnd) {
    ReleaseFollowers(session, txn);
    if (IsPrepared(txn)) SetPhase(session, txn, table::Phase::kOpen);
    return table::RemoveTxn(session, txn);
  }
  if (chore == Chore::kRestart) {
    table::WriteBlob(session, txn.abort_detail, {});
    session.Set(txn.abort_cause, Cause::kNone);
    session.Set(txn.work, 0);
    session.Add(txn.restarts, 1);
    if (txn.followers.empty()) session.Set(txn.home, kNoSite);
  }
  session.Set(txn.chore, Chore::kNone);
  session.Commit();
}

void Abort(Session& session, const Txn& txn, Cause cause, std::string_view detail) {
  if (IsPrepared(txn)) return;
  const bool takes_holds =
      !IsProxy(txn) && (txn.kind == TxnKind::kNamed || cause == Cause::kKilled);
  // The first cause stands, unless the connection must now learn that its holds are gone.
  const bool is_news =
      txn.abort_cause == Cause::kNone ||
      (txn.kind == TxnKind::kConnection && (takes_holds || cause == Cause::kLeaseLost));
  if (is_news) {
    table::IfRoom(session, [&] { table::WriteBlob(session, txn.abort_detail, detail); });
  }
  table::WithTxnLatch(session, txn, [&] {
    session.Set(txn.chore, takes_holds && !txn.committing ? Chore::kDropAll : Chore::kDropWaits);
    if (IsProxy(txn)) NoteNews(session, txn);
    if (!is_news) return;
    session.Set(txn.abort_cause, cause);
    session.Set(txn.retrying, true);
    session.Count(StatOf(cause));
  });
  session.Commit();
  FinishChore(session, txn);
  if (IsProxy(txn)) RingAgent(session);
}

std::string DescribeAbort(Session& session, const Txn& txn) {
  return Concat(Printable(txn.name.view()), " ",
                txn.abort_detail ? table::ReadBlob(session, txn.abort_detail) : "was aborted");
}

}  // namespace lockgraph::space
