#pragma once

// What a prepared transaction means to others. All of this needs the graph latch.

#include <optional>
#include <string>
#include <string_view>

#include "space/session.h"

namespace lockgraph::space {

// From the start of its prepare on, nothing may abort it or change its holds.
inline bool IsPrepared(const Txn& txn) { return txn.phase != table::Phase::kOpen; }
inline bool AnyPrepared(const Session& session) { return session.header().prepared_count != 0; }

// Leaves the step open.
void SetPhase(table::Actor& actor, const Txn& txn, table::Phase phase);

// Raises `invalid`: "... is prepared, so it cannot <what>".
void RefuseIfPrepared(const Txn& txn, std::string_view what);

// Parts a prepared transaction from its connection or its lease. That puts it in doubt: at once,
// or where it is in transit, when that is concluded.
void LetGo(Session& session, const Txn& txn);
void FallInDoubt(Session& session, const Txn& txn);

// The chore of one that has fallen in doubt. Named transactions lose their conflicting requests,
// and connections are woken to take back their own.
void RefuseWaiters(Session& session, const Txn& in_doubt);

// "transaction 'T', is in doubt ...", with its note and the calls that resolve it.
std::string DescribeDoubt(Session& session, const Txn& txn);

// The text of the `in_doubt` error, where a request for this lock must get one. Unless told not
// to, it reaps the prepared holders that are gone, after which any record may be.
enum class Reap : std::uint8_t { kNo, kYes };
std::optional<std::string> FindDoubt(Session& session, const LockSpec& lock,
                                     Reap reaps = Reap::kYes);
// Raises that error for the first of the transaction's waits that has one. It reaps likewise.
void RaiseIfAnyWaitInDoubt(Session& session, TxnId waiter);

// A named transaction remembers each queued request that was refused, until it asks again or
// withdraws it, so that nobody takes the end of the wait for a grant.
void RaiseIfRefused(Session& session, const Txn& txn);
// With no mode, in every mode. Returns how many there were.
std::int64_t ForgetRefusals(Session& session, const Txn& txn, SiteId site, std::string_view name,
                            std::optional<Mode> mode);

}  // namespace lockgraph::space
