#pragma once

// Locks that this host's transactions have at the sites of others.

#include <cstdint>

#include "lock/graph_latched.h"
#include "lock/hooks.h"
#include "remote/membership.h"

namespace lockgraph::remote {

// Unless the transaction has that very hold, the request waits until the agent brings the answer.
lock::Asked AskElsewhere(const GraphLatched& latched, const Txn& txn, const LockSpec& lock,
                         table::Reach reach);

// Raises the error with which the home, or its silence, has refused a waiting request. A named
// transaction's stays, so that nobody takes the end of the wait for a grant.
void RaiseIfRefusedElsewhere(const GraphLatched& latched, const Request& wait);
void RaiseIfAnyRefusedElsewhere(const GraphLatched& latched, const Txn& txn);
void RefuseElsewhere(const GraphLatched& latched, const Request& wait, Cause cause,
                     std::string_view detail);

// Takes back what rests on a lease that has run out, and says whether there was any, in which case
// any record may be gone. Holders are aborted as `lease_lost`, and waiters get `site_down`.
bool ExpireRemoteLeases(const GraphLatched& latched);

// Until the request has been granted, queued or dropped. Takes it back and raises where it is
// refused, or there is no answer in time. A short timeout still gets half a second.
void AwaitAnswer(Session& session, TxnId txn, RequestId request, std::int64_t timeout_ns);

// So that no call works with a lock whose lease has run out, even where the agent is dead.
void CheckOwnLeases(Session& session);
inline void CheckLeases(Session& session) {
  if (session.own().remote.mirror_count != 0 || IsMember(session)) [[unlikely]] {
    CheckOwnLeases(session);
  }
}

// Whether the site is at another host, which still has a grant with this token.
bool IsStandingElsewhere(Session& session, std::string_view name, SiteRef site, Token token);

}  // namespace lockgraph::remote
