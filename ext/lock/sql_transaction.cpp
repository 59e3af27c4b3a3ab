#include "lock/sql_transaction.h"

#include "lock/endings.h"
#include "lock/graph_latch.h"
#include "lock/own_abort.h"
#include "table/queues.h"

namespace lockgraph::lock {
namespace {

// Where the abort came just too late to be seen, `release` is told of it, and the session keeps it.
template <typename Body>
void UnlessHoldsAreGone(Session& session, Body&& release) {
  if (TakesHolds(PendingAbort(session))) return;
  try {
    release();
  } catch (const Error& error) {
    if (!IsAbort(error.cause())) throw;
  }
}

void GiveBackAtStoppedSite(Session& session, const HoldSpec& hold) {
  UnderGraphLatch(session, [&](const GraphLatched& latched) {
    table::Latched(session, session.slot().latch, [&] {
      for (const Request& held : table::RequestsOf(session, session.own(), hold.scope)) {
        const Resource& resource = session[held.resource];
        if (held.mode() != hold.mode || resource.site != hold.site.id ||
            resource.name() != hold.name) {
          continue;
        }
        if (held.count == 1) return DropRequest(latched, held);
        return table::Latched(session, PartitionOf(session.header(), resource).latch,
                              [&] { session.Add(held.count, -1); });
      }
    });
  });
}

}  // namespace

void CheckMayCommit(Session& session) {
  if (session.reported_abort) throw Error(*session.reported_abort);
  if (PendingAbort(session) != Cause::kNone)
    UnderGraphLatch(session, [&](const GraphLatched& latched) { ReportAbort(latched); });
}

void BeginCommit(Session& session) {
  const auto begin = [&] {
    if (session.own().abort.cause != Cause::kNone) return false;
    session.Set(session.own().abort.committing, true);
    return true;
  };
  if (session.reported_abort) throw Error(*session.reported_abort);
  while (!table::Latched(session, session.slot().latch, begin)) CheckMayCommit(session);
}

void EndCommit(Session& session) {
  const Txn& own = session.own();
  // Only the connection itself writes it.
  if (!own.abort.committing) return;
  const auto end = [&](bool finishes_kill) {
    return table::Latched(session, session.slot().latch, [&] {
      if (own.abort.cause == Cause::kKilled) {
        if (!finishes_kill) return false;
        session.Set(own.cleanup, table::Cleanup::kDropAll);
      }
      session.Set(own.abort.committing, false);
      return true;
    });
  };
  if (end(false)) return;
  UnderGraphLatch(session, [&](const GraphLatched& latched) {
    end(true);
    FinishCleanup(latched, own);
  });
}

bool HasLastingHolds(Session& session) {
  return table::Latched(session, session.slot().latch, [&] {
    const Request* hold = table::RequestsOf(session, session.own(), Scope::kConnection).First();
    return hold != nullptr && hold->id != session.slot().given_up;
  });
}

void GiveBackAll(Session& session) {
  // A lost lease takes only the holds at its host.
  if (PendingAbort(session) == Cause::kLeaseLost) {
    UnderGraphLatch(session, [&](const GraphLatched& latched) {
      DropHolds(latched, session.own(), Scope::kTransaction);
    });
  }
  UnlessHoldsAreGone(session, [&] { ReleaseAll(session, Scope::kTransaction); });
}

void ClearAbortAtRollback(Session& session, bool had_lasting_holds) {
  if (PendingAbort(session) == Cause::kNone) return;
  UnderGraphLatch(session, [&](const GraphLatched& latched) {
    if (!had_lasting_holds || !TakesHolds(session.own().abort.cause)) ClearAbort(latched);
  });
}

void GiveBack(Session& session, const HoldSpec& hold) {
  if (PendingAbort(session) == Cause::kLeaseLost) return GiveBackAtStoppedSite(session, hold);
  try {
    UnlessHoldsAreGone(session, [&] { Release(session, hold); });
  } catch (const Error& error) {
    if (error.cause() != Cause::kSiteDown) throw;
    GiveBackAtStoppedSite(session, hold);
  }
}

}  // namespace lockgraph::lock
