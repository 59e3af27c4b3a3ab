#pragma once

// All that the lock manager asks of the subjects above it, or tells them. space/wiring.cpp defines
// these, and the linker binds them. An uncontended lock at the site `local` calls none.

#include <cstdint>
#include <optional>
#include <string>

#include "lock/graph_latched.h"
#include "table/queues.h"

namespace lockgraph::lock {

// Where a request stands after any detection that it set off.
struct Asked {
  table::Outcome outcome = table::Outcome::kBlocked;
  RequestId id = 0;
  Token token = 0;
};

namespace hooks {

// Deadlocks. Any request or transaction may be gone afterwards.

// A request has queued, or gone ahead of a waiter.
void OnNewEdges(const GraphLatched& latched, const table::Answer& answer);
// Any wait may now be on a cycle, or due its grant.
void OnGraphChanged(const GraphLatched& latched);
// A waiter has woken to look around, or someone is about to read the tables.
void OnTick(const GraphLatched& latched);

// Refusals.

// Raises where an added site may grant nothing for now.
void CheckSite(const table::Actor& actor, SiteRef site);
// The error for a request that must not wait for this lock. Any record may be gone afterwards.
std::optional<Error> FindRefusal(const GraphLatched& latched, const LockSpec& lock);

// Requests at a site that this space knows and does not serve.

Asked Forward(const GraphLatched& latched, const Txn& txn, const LockSpec& lock,
              table::Reach reach);
// Until the connection's forwarded request has been granted, queued or dropped.
void AwaitForwarded(Session& session, RequestId request, std::int64_t timeout_ns);
struct ForwardedWait {
  Cause refusal = Cause::kNone;
  std::string in_the_way;
};
// Empty for a request that was not forwarded.
std::optional<ForwardedWait> LookAtForwarded(const GraphLatched& latched, const Request& wait);
// Takes back those that can no longer be relied on, if `txn`, or with null anyone, has some. Says
// whether there were any, in which case any record may be gone.
bool ExpireForwarded(const GraphLatched& latched, const Txn* txn);

// The ends of transactions.

enum class Loss : std::uint8_t { kNothing, kWaits, kAnything };
Loss MostThatAbortTakes(const Txn& txn);
// In the step that marks it as aborted.
void OnAborting(const GraphLatched& latched, const Txn& txn);
// In the step that removes it.
void OnEnding(const GraphLatched& latched, const Txn& txn);
// Its connection has ended, or its lease. Says whether it lives on.
bool OnOrphaned(const GraphLatched& latched, const Txn& txn);
// For a lease that the transaction does not renew itself: whether it had run out. Otherwise empty.
std::optional<bool> ExpireLease(const GraphLatched& latched, const Txn& txn);
// Does Cleanup::kRefuseWaiters.
void RefuseWaitersOf(const GraphLatched& latched, const Txn& txn);

// For repairs that cannot be made under a latch.
void BeforeGraphLatch(Session& session);
// How a transaction is named in this session's errors.
std::string NameInErrors(const Session& session, const Txn& txn);

}  // namespace hooks

}  // namespace lockgraph::lock
