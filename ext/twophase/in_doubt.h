#pragma once

// What a prepared transaction means to others.

#include <optional>
#include <string>
#include <string_view>

#include "lock/graph_latched.h"

namespace lockgraph::twophase {

inline bool AnyPrepared(const Session& session) { return session.header().prepared_count != 0; }

// Leaves the step open.
void SetPhase(const table::GraphGuard& latched, const Txn& txn, table::Phase phase);

// Raises `invalid`: "... is prepared, so it cannot <what>".
void RefuseIfPrepared(const Txn& txn, std::string_view what);

// Parts a prepared transaction from its connection or its lease. That puts it in doubt: at once,
// or where it is in change, when that is concluded.
void LetGo(const GraphLatched& latched, const Txn& txn);
void FallInDoubt(const GraphLatched& latched, const Txn& txn);

// The cleanup of one that has fallen in doubt. Named transactions lose their conflicting requests,
// and connections are woken to take back their own.
void RefuseWaiters(const GraphLatched& latched, const Txn& in_doubt);

// "transaction 'T', is in doubt ...", with its note and the calls that resolve it.
std::string DescribeDoubt(const GraphLatched& latched, const Txn& txn);

// The text of the `in_doubt` error, where a request for this lock must get one. Unless told not
// to, it reaps the prepared holders that are gone, after which any record may be.
enum class Reap : std::uint8_t { kNo, kYes };
std::optional<std::string> FindDoubt(const GraphLatched& latched, const LockSpec& lock,
                                     Reap reaps = Reap::kYes);
// Raises that error for the first of the transaction's waits that has one. It reaps likewise.
void RaiseIfAnyWaitInDoubt(const GraphLatched& latched, TxnId waiter);

// A named transaction remembers each queued request that was refused, until it asks again or
// withdraws it, so that nobody takes the end of the wait for a grant.
void RaiseIfRefused(const GraphLatched& latched, const Txn& txn);
// With no mode, in every mode. Returns how many there were.
std::int64_t ForgetRefusals(const GraphLatched& latched, const Txn& txn, SiteId site,
                            std::string_view name, std::optional<Mode> mode);

}  // namespace lockgraph::twophase
