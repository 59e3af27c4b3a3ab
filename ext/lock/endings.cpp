#include "lock/endings.h"

#include "lock/hooks.h"
#include "os/failure_point.h"
#include "table/blob.h"
#include "table/queues.h"
#include "table/txns.h"

namespace lockgraph::lock {
namespace {

using table::Cleanup;

void DropRequests(const GraphLatched& latched, const Txn& txn, bool holds_too) {
  table::WithTxnLatch(latched, txn, [&] {
    // Waits first and from the back, or freeing one request could grant the next.
    while (const table::Wait* wait = table::WaitsOf(latched, txn).Last()) {
      DropRequest(latched, latched[wait->request]);
    }
    if (!holds_too) return;
    for (const Request& hold : table::RequestsOf(latched, txn)) DropRequest(latched, hold);
  });
}

void ReleaseFollowers(const GraphLatched& latched, const Txn& leader) {
  for (const Txn& follower : table::FollowersOf(latched, leader)) {
    table::SetLeader(latched, follower, nullptr);
    latched.Commit();
    // On its own it has another age, which prevention has yet to look at.
    latched.header().unsettled = true;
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

void DropRequest(const GraphLatched& latched, const Request& request) {
  const table::Partition& partition = PartitionOf(latched.header(), latched[request.resource]);
  table::Latched(latched, partition.latch, [&] {
    const Resource* contended = table::RemoveRequest(latched, request);
    os::FailurePoint("queue.removed");
    if (contended == nullptr) return;
    if (latched.session().postponed_grants) {
      latched.session().postponed_grants->emplace_back(contended->site, contended->name());
    } else {
      table::GrantWaiters(latched, *contended);
    }
  });
}

void Rescan(const GraphLatched& latched, SiteId site, std::string_view name) {
  const table::Key key(latched.header(), site, name);
  table::Latched(latched, key.partition.latch, [&] {
    if (const Resource* resource = FindResource(latched, key)) GrantWaiters(latched, *resource);
  });
}

std::int64_t DropHolds(const GraphLatched& latched, const Txn& txn, Scope scope) {
  return table::WithTxnLatch(latched, txn, [&] {
    std::int64_t dropped = 0;
    for (const Request& request : table::RequestsOf(latched, txn, scope)) {
      if (request.wait) continue;
      dropped += request.count;
      DropRequest(latched, request);
    }
    return dropped;
  });
}

std::int64_t CountHolds(const GraphLatched& latched, const Txn& txn) {
  return table::WithTxnLatch(latched, txn, [&] {
    std::int64_t holds = 0;
    for (const Request& request : table::RequestsOf(latched, txn)) {
      if (!request.wait) holds += request.count;
    }
    return holds;
  });
}

void RunCleanup(const GraphLatched& latched, const Txn& txn, Cleanup cleanup) {
  latched.Set(txn.cleanup, cleanup);
  latched.Commit();
  FinishCleanup(latched, txn);
}

void FinishCleanup(const GraphLatched& latched, const Txn& txn) {
  const Cleanup cleanup = txn.cleanup;
  if (cleanup == Cleanup::kNone) return;
  os::FailurePoint("cleanup.noted");
  if (cleanup == Cleanup::kRefuseWaiters) {
    hooks::RefuseWaitersOf(latched, txn);
  } else {
    DropRequests(latched, txn, cleanup != Cleanup::kDropWaits);
    table::TrimJournal(latched, txn.two_phase.refusals, 0, 0);
  }
  if (txn.sleeper) latched.Wake(latched[txn.sleeper]);
  if (cleanup == Cleanup::kEnd) {
    ReleaseFollowers(latched, txn);
    hooks::OnEnding(latched, txn);
    return table::RemoveTxn(latched, txn);
  }
  if (cleanup == Cleanup::kRestart) {
    table::WriteBlob(latched, txn.abort.detail, {});
    latched.Set(txn.abort.cause, Cause::kNone);
    latched.Set(txn.rank.work, 0);
    latched.Add(txn.rank.restarts, 1);
    if (txn.graph.followers.empty()) latched.Set(txn.graph.home, kNoSite);
  }
  latched.Set(txn.cleanup, Cleanup::kNone);
  latched.Commit();
}

void Abort(const GraphLatched& latched, const Txn& txn, Cause cause, std::string_view detail,
           const table::EdgeSource& path) {
  const hooks::Loss most = hooks::MostThatAbortTakes(txn);
  if (most == hooks::Loss::kNothing) return;
  const bool takes_holds =
      most == hooks::Loss::kAnything && (txn.kind == TxnKind::kNamed || cause == Cause::kKilled);
  // The first cause stands, unless the connection must now learn that its holds are gone.
  const bool is_news =
      txn.abort.cause == Cause::kNone ||
      (txn.kind == TxnKind::kConnection && (takes_holds || cause == Cause::kLeaseLost));
  if (is_news) table::IfRoom(latched, [&] { table::WriteBlob(latched, txn.abort.detail, detail); });
  table::WithTxnLatch(latched, txn, [&] {
    // Not earlier, as this latch may time out, and then the abort is made again.
    if (is_news) NoteAbort(latched, txn, cause, detail, path);
    latched.Set(txn.cleanup,
                takes_holds && !txn.abort.committing ? Cleanup::kDropAll : Cleanup::kDropWaits);
    if (is_news) {
      latched.Set(txn.abort.cause, cause);
      latched.Set(txn.abort.retrying, true);
      latched.Count(StatOf(cause));
    }
    hooks::OnAborting(latched, txn);
  });
  latched.Commit();
  FinishCleanup(latched, txn);
}

std::string DescribeAbort(const GraphLatched& latched, const Txn& txn) {
  return Concat(Printable(txn.name.view()), " ",
                txn.abort.detail ? table::ReadBlob(latched, txn.abort.detail) : "was aborted");
}

void DropGivenUpRequest(const GraphLatched& latched, const Slot& slot) {
  const RequestId id = slot.given_up;
  if (id == 0) return;
  const auto has_id = [&](const Request& each) { return each.id == id; };
  for (const Scope scope : {Scope::kFileLock, Scope::kTransaction, Scope::kConnection}) {
    if (const Request* request = table::FindNewest(latched, slot.txn, scope, has_id)) {
      DropRequest(latched, *request);
      break;
    }
  }
  slot.given_up = 0;
  slot.parked_until_ns = 0;
}

void RaiseIfAborted(const GraphLatched& latched, const Txn& txn) {
  if (txn.abort.cause == Cause::kNone) return;
  Fail(txn.abort.cause, DescribeAbort(latched, txn),
       "; its locks are gone, so call lock_restart() or lock_rollback()");
}

}  // namespace lockgraph::lock
