#pragma once

// Preparing a named transaction, and ending one.
//
// The durable file decides whether a transaction is prepared, and the side file follows. Between
// the two the transaction is *in change*: the header names it, and nothing may change it or take
// its locks. Whoever moves it has the durable file to itself, so there is one at most. Where the
// mover dies or fails, the next to want the graph latch reads the durable file and concludes.

#include <functional>
#include <optional>
#include <string_view>

#include "durable/durable_file.h"
#include "lock/graph_latched.h"
#include "twophase/prepared_store.h"

namespace lockgraph::twophase {

// Raises what PrepareTxn() would refuse it for.
const Txn& ExpectPreparable(const GraphLatched& latched, std::string_view name);

// Tells apart the sets of requests that it may have at failover sites, and is 0 for none.
std::uint64_t FailoverDigest(const GraphLatched& latched, const Txn& txn);
// Whether its locks at failover sites are on their way into etcd, or are there for a prepare that
// may yet succeed.
inline bool IsBeingRecorded(const Txn& txn) {
  return txn.abort.cause == Cause::kNone && txn.remote.preparing_attempt == txn.rank.restarts + 1;
}

// Its holds and the note are on disk when this returns. Those at other hosts must have been
// prepared there, which they were up to the request `prepared_elsewhere`. What `store_more` writes
// reaches the disk with them.
void PrepareTxn(Session& session, std::string_view name, std::string_view note,
                RequestId prepared_elsewhere = 0,
                const std::function<void(const durable::Durable&, TxnId)>& store_more = {});

// Puts a prepared transaction in doubt, unless it is already.
void AbandonTxn(Session& session, std::string_view name);

// Ends a named transaction. For a prepared one, the resolution is first recorded on disk.
void ResolveTxn(Session& session, std::string_view name, Resolution resolution);
// The same for one that was seen to be prepared, which may be a proxy. For the last argument, see
// DropWrites().
void ResolvePrepared(Session& session, TxnId id, std::string_view name, Resolution resolution,
                     bool dealt_with_rows = false);

// Concludes a prepare or a resolution whose process died or failed in it.
void RepairPhaseChange(Session& session);

}  // namespace lockgraph::twophase
