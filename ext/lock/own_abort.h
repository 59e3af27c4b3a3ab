#pragma once

// How a connection learns that its own transaction was aborted.

#include <cstdint>

#include "lock/graph_latched.h"

namespace lockgraph::lock {

// Whether such an abort takes holds from under running code.
constexpr bool TakesHolds(Cause cause) {
  return cause == Cause::kKilled || cause == Cause::kLeaseLost;
}

// The abort that has not been reported yet.
Cause PendingAbort(Session& session);

// Moves any pending abort to the session's `reported_abort`, frees its transaction-scoped locks,
// and says whether there was one.
bool TakeAbort(const GraphLatched& latched);
// The same, and raises it.
void ReportAbort(const GraphLatched& latched);
// Clears it unreported.
void ClearAbort(const GraphLatched& latched);

[[noreturn]] void RaiseReportedAbort(const Session& session);

// Victims that retry at once abort each other again and again. Fewer at a time get more done.
void PauseBeforeRetry(Session& session, std::int64_t timeout_ns);

}  // namespace lockgraph::lock
