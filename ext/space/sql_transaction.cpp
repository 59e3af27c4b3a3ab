#include "space/sql_transaction.h"

#include "space/acquire.h"
#include "space/endings.h"
#include "table/queues.h"

namespace lockgraph::space {
namespace {

// Where the abort came just too late to be seen, `release` is told of it, and the session keeps it.
template <typename Body>
void UnlessHoldsAreGone(Session& session, Body&& release) {
  if (TakesHolds(UntoldAbort(session))) return;
  try {
    release();
  } catch (const Error& error) {
    if (!IsAbort(error.cause())) throw;
  }
}

void GiveBackAtStoppedSite(Session& session, const HoldSpec& hold) {
  UnderGraphLatch(session, [&] {
    table::Latched(session, session.slot().latch, [&] {
      for (const Request& held : table::RequestsOf(session, session.own())) {
        const Resource& resource = session[held.resource];
        if (held.scope != hold.scope || held.mode() != hold.mode || resource.site != hold.site.id ||
            resource.name() != hold.name) {
          continue;
        }
        if (held.count == 1) return DropRequest(session, held);
        return table::Latched(session, PartitionOf(session.header(), resource).latch,
                              [&] { session.Add(held.count, -1); });
      }
    });
  });
}

}  // namespace

Cause UntoldAbort(Session& session) {
  return table::Latched(session, session.slot().latch, [&] { return session.own().abort_cause; });
}

bool HasRequests(Session& session) {
  return table::Latched(session, session.slot().latch,
                        [&] { return session.own().request_count != 0; });
}

void CheckMayCommit(Session& session) {
  if (session.told_abort) throw Error(*session.told_abort);
  if (UntoldAbort(session) != Cause::kNone) UnderGraphLatch(session, [&] { ReportAbort(session); });
}

void BeginCommit(Session& session) {
  const auto begin = [&] {
    if (session.own().abort_cause != Cause::kNone) return false;
    session.Set(session.own().committing, true);
    return true;
  };
  if (session.told_abort) throw Error(*session.told_abort);
  while (!table::Latched(session, session.slot().latch, begin)) CheckMayCommit(session);
}

void EndCommit(Session& session) {
  const Txn& own = session.own();
  // Only the connection itself writes it.
  if (!own.committing) return;
  const auto end = [&](bool finishes_kill) {
    return table::Latched(session, session.slot().latch, [&] {
      if (own.abort_cause == Cause::kKilled) {
        if (!finishes_kill) return false;
        session.Set(own.chore, table::Chore::kDropAll);
      }
      session.Set(own.committing, false);
      return true;
    });
  };
  if (end(false)) return;
  UnderGraphLatch(session, [&] {
    end(true);
    FinishChore(session, own);
  });
}

bool HasLastingHolds(Session& session) {
  return table::Latched(session, session.slot().latch, [&] {
    for (const Request& hold : table::RequestsOf(session, session.own())) {
      if (hold.scope == Scope::kConnection) return true;
    }
    return false;
  });
}

void GiveBackAll(Session& session) {
  // A lost lease takes only the holds at its host.
  if (UntoldAbort(session) == Cause::kLeaseLost) {
    UnderGraphLatch(session, [&] { DropHolds(session, session.own(), Scope::kTransaction); });
  }
  UnlessHoldsAreGone(session, [&] { ReleaseAll(session, Scope::kTransaction); });
}

void ClearAbortAtRollback(Session& session, bool had_lasting_holds) {
  if (UntoldAbort(session) == Cause::kNone) return;
  UnderGraphLatch(session, [&] {
    if (!had_lasting_holds || !TakesHolds(session.own().abort_cause)) ClearAbort(session);
  });
}

void GiveBack(Session& session, const HoldSpec& hold) {
  if (UntoldAbort(session) == Cause::kLeaseLost) return GiveBackAtStoppedSite(session, hold);
  try {
    UnlessHoldsAreGone(session, [&] { Release(session, hold); });
  } catch (const Error& error) {
    if (error.cause() != Cause::kSiteDown) throw;
    GiveBackAtStoppedSite(session, hold);
  }
}

}  // namespace lockgraph::space
