#pragma once

// The register of transactions. All of this needs the graph latch.

#include <string_view>

#include "table/list.h"

namespace lockgraph::table {

constexpr std::string_view kConnectionPrefix = "conn:";

const Txn* FindTxn(Actor& actor, TxnId id);
const Txn* FindTxn(Actor& actor, std::string_view name);

// The transaction that `txn` counts as in the wait-for graph.
inline const Txn& NodeOf(Actor& actor, const Txn& txn) {
  return txn.leader ? actor[txn.leader] : txn;
}

// Visits each waiting request of a node, its followers' included.
template <typename Visit>
void ForEachWaitOfNode(Actor& actor, const Txn& node, Visit&& visit) {
  for (const Wait& wait : WaitsOf(actor, node)) visit(actor[wait.request]);
  for (const Txn& follower : FollowersOf(actor, node)) {
    for (const Wait& wait : WaitsOf(actor, follower)) visit(actor[wait.request]);
  }
}

// The transaction's request with this id, while it waits.
const Request* FindWait(Actor& actor, const Txn& txn, RequestId id);

inline Timestamp NextTimestamp(const Header& header) {
  const Timestamp step = header.timestamp_step;
  return header.last_timestamp.fetch_add(step, std::memory_order_relaxed) + step;
}

// Starts the transaction in the actor's own slot.
void AddOwnTxn(Actor& actor);
// Leaves the step open, so that the caller's own fields are part of it. With no owner it is
// detached. An id is given only for one that began elsewhere or before this file.
const Txn& AddNamedTxn(Actor& actor, std::string_view name, const Slot* owner, TxnId id = 0);
void MakeProxy(Actor& actor, const Txn& named, HostId host);
void SetOwner(Actor& actor, const Txn& named, const Slot* owner);
// A null leader makes it a node of its own again.
void SetLeader(Actor& actor, const Txn& txn, const Txn* leader);
// It must have no requests and no followers left.
void RemoveTxn(Actor& actor, const Txn& txn);

inline auto NamedTxnsOf(Actor& actor, const Slot* owner) {
  return ListView<&Txn::of_owner>(actor, owner != nullptr ? owner->named : actor.header().detached);
}

}  // namespace lockgraph::table
