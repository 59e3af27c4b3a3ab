#pragma once

// The register of transactions.

#include <string_view>

#include "table/list.h"

namespace lockgraph::table {

constexpr std::string_view kConnectionPrefix = "conn:";

// From the start of its prepare on, nothing may abort it or change its holds.
inline bool IsPrepared(const Txn& txn) { return txn.two_phase.phase != Phase::kOpen; }

const Txn* FindTxn(const GraphGuard& latched, TxnId id);
const Txn* FindTxn(const GraphGuard& latched, std::string_view name);

// The transaction that `txn` counts as in the wait-for graph.
inline const Txn& NodeOf(Actor& actor, const Txn& txn) {
  return txn.graph.leader ? actor[txn.graph.leader] : txn;
}

// Visits each waiting request of a node, its followers' included.
template <typename Visit>
void ForEachWaitOfNode(const GraphGuard& latched, const Txn& node, Visit&& visit) {
  for (const Wait& wait : WaitsOf(latched, node)) visit(latched[wait.request]);
  for (const Txn& follower : FollowersOf(latched, node)) {
    for (const Wait& wait : WaitsOf(latched, follower)) visit(latched[wait.request]);
  }
}

// The transaction's request with this id, while it waits.
const Request* FindWait(const GraphGuard& latched, const Txn& txn, RequestId id);

inline Timestamp NextTimestamp(const Header& header) {
  const Timestamp step = header.timestamp_step;
  return header.last_timestamp.fetch_add(step, std::memory_order_relaxed) + step;
}

// Starts the transaction in the actor's own slot.
void AddOwnTxn(const GraphGuard& latched);
// Leaves the step open, so that the caller's own fields are part of it. With no owner it is
// detached. An id is given only for one that began elsewhere or before this file.
const Txn& AddNamedTxn(const GraphGuard& latched, std::string_view name, const Slot* owner,
                       TxnId id = 0);
void MakeProxy(const GraphGuard& latched, const Txn& named, HostId host);
void SetOwner(const GraphGuard& latched, const Txn& named, const Slot* owner);
// A null leader makes it a node of its own again.
void SetLeader(const GraphGuard& latched, const Txn& txn, const Txn* leader);
// It must have no requests and no followers left.
void RemoveTxn(const GraphGuard& latched, const Txn& txn);

inline auto NamedTxnsOf(const GraphGuard& latched, const Slot* owner) {
  return ListView<&Txn::of_owner>(latched,
                                  owner != nullptr ? owner->named : latched.header().detached);
}

// Needs only the transaction's latch. What is looked for is nearly always the last.
template <typename Matches>
const Request* FindNewest(Actor& actor, const Txn& txn, Scope scope, Matches&& matches) {
  const auto requests = RequestsOf(actor, txn, scope);
  std::uint32_t hops = 0;
  for (const Request* each = requests.Last(); each != nullptr; actor.CountHop(hops)) {
    if (matches(*each)) return each;
    each = each != requests.First() ? &actor[each->of_txn.prev] : nullptr;
  }
  return nullptr;
}

}  // namespace lockgraph::table
