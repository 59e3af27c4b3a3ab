#pragma once

// Taking a lock for the connection's own transaction.

#include <cstdint>

#include "lock/own_abort.h"
#include "lock/reaper.h"
#include "lock/session.h"

namespace lockgraph::lock {

enum class OnTimeout : std::uint8_t { kRaise, kReturnZero };

// In place of a token. The abort is then in the session's `reported_abort`.
constexpr Token kAbortedToken = -1;

// Returns the token. A timeout of 0 never queues; os::kForeverNs never runs out. An abort is not
// raised, as that would take longer than finding the deadlock did.
Token AcquireOrAbort(Session& session, const LockSpec& lock, std::int64_t timeout_ns,
                     OnTimeout on_timeout);

inline Token Acquire(Session& session, const LockSpec& lock, std::int64_t timeout_ns,
                     OnTimeout on_timeout) {
  const Token token = AcquireOrAbort(session, lock, timeout_ns, on_timeout);
  if (token == kAbortedToken) RaiseReportedAbort(session);
  return token;
}

// The same, but a parked turn to write stays: a commit releases its locks before its checkpoint.
inline void TakeBackUnlessParked(Session& session) {
  const Slot& slot = session.slot();
  const RequestId given_up = slot.given_up.load(std::memory_order_relaxed);
  if (given_up != 0 && (slot.parked_until_ns == 0 || given_up == session.turn.kept)) [[unlikely]] {
    TakeBackGivenUpNow(session);
  }
}

}  // namespace lockgraph::lock
