#pragma once

// Making and freeing the records of requests, under the latches that queues.h asks for. It is all
// inline, as most holds are *sole*: the only request for their name, which needs no queue rule.

#include "table/queues.h"
#include "table/txns.h"

namespace lockgraph::table {

// The low bits of a request's id say which counter it came from: a partition's, or the one for
// waits.
constexpr std::uint64_t kIdLanes = 128;
static_assert(kPartitions < kIdLanes && sizeof(Resource) % kGrain == 0);

inline bool HasTokens(const Actor& actor, const Partition& partition) {
  return partition.requests < actor.header().token_ceiling.load(std::memory_order_relaxed);
}

// A connection that asks while it holds nothing begins a new transaction, or retries an aborted
// one.
[[gnu::always_inline]] inline void BeginIfIdle(Actor& actor, const Txn& txn, SiteId site,
                                               std::int64_t now_us) {
  if (txn.request_count != 0) return;
  if (txn.kind == TxnKind::kNamed || !txn.graph.followers.empty()) {
    if (txn.graph.home == kNoSite) actor.Set(txn.graph.home, site);
    return;
  }
  if (txn.graph.home != site) actor.Set(txn.graph.home, site);
  if (txn.rank.work != 0) actor.Set(txn.rank.work, 0);
  txn.rank.rows_at_start = txn.rank.rows;
  txn.graph.may_block_others = false;
  if (txn.abort.retrying && txn.rank.timestamp != 0) [[unlikely]] {
    actor.Add(txn.rank.restarts, 1);
  } else {
    actor.Set(txn.rank.timestamp, NextTimestamp(actor.header()));
    if (txn.rank.restarts != 0) actor.Set(txn.rank.restarts, 0);
    txn.rank.since_us = now_us;
  }
  if (txn.abort.retrying) actor.Set(txn.abort.retrying, false);
}

// These two fill a record that is new or spare, and link it in.
[[gnu::always_inline]] inline void FillResource(Actor& actor, Resource& resource, const Key& key) {
  resource.site = key.site;
  resource.name_size = static_cast<std::uint16_t>(key.name.size());
  CopyBytes(reinterpret_cast<char*>(&resource + 1), key.name);
  ResourcesOf(actor, key.partition).Insert(resource, key.hash);
}

[[gnu::always_inline]] inline void FillRequest(Actor& actor, Request& request, const Txn& txn,
                                               const Key& key, Mode mode, Scope scope) {
  const std::int64_t now_us = os::WallUs();
  request.id =
      static_cast<RequestId>(++key.partition.requests) * kIdLanes + PartitionIndex(key.hash);
  request.txn = actor.RefOf(txn);
  request.since_us = now_us;
  request.stored_mode = mode;
  request.scope = scope;
  BeginIfIdle(actor, txn, key.site, now_us);
  RequestsOf(actor, txn, scope).AppendNew(request);
  actor.Add(txn.request_count, 1);
}

inline const Resource& AddResource(Actor& actor, const Key& key) {
  ResourcesOf(actor, key.partition).MakeRoom();
  auto& resource = New<Resource>(actor, key.partition.arena, key.name.size());
  FillResource(actor, resource, key);
  return resource;
}

inline Request& NewIndexedRequest(Actor& actor, const Partition& partition,
                                  const Resource& resource, const Txn& txn) {
  IndexOf(actor, partition).MakeRoom();
  auto& request = New<IndexedRequest>(actor, partition.arena);
  request.is_indexed = true;
  IndexOf(actor, partition)
      .Insert(request, OwnerHash(actor.header(), actor.RefOf(resource), actor.RefOf(txn)));
  return request;
}

inline void DeleteRequest(Actor& actor, const Partition& partition, const Request& request) {
  if (!request.is_indexed) return Delete(actor, partition.arena, request);
  IndexOf(actor, partition).Remove(AsIndexed(request));
  Delete(actor, partition.arena, AsIndexed(request));
}

inline Request& AddRequest(Actor& actor, const Txn& txn, const Key& key, const Resource& resource,
                           Mode mode, Scope scope) {
  Request& request = !IsPermit(mode) && IsCrowded(actor, resource)
                         ? NewIndexedRequest(actor, key.partition, resource, txn)
                         : New<Request>(actor, key.partition.arena);
  request.resource = actor.RefOf(resource);
  FillRequest(actor, request, txn, key, mode, scope);
  return request;
}

[[gnu::always_inline]] inline void UnlinkFromTxn(Actor& actor, const Txn& txn,
                                                 const Request& request) {
  RequestsOf(actor, txn, request.scope).Remove(request);
  actor.Add(txn.request_count, -1);
}

// A resource with room for the name, and its one holder, neither of them filled.
[[gnu::noinline]] inline Resource& NewSolePair(Actor& actor, const Key& key) {
  auto& resource = New<Resource>(actor, key.partition.arena, key.name.size());
  auto& request = New<Request>(actor, key.partition.arena);
  request.resource = actor.RefOf(resource);
  request.in_queue.prev = resource.holders.first = actor.RefOf(request);
  return resource;
}

[[gnu::noinline]] inline void DeleteSpare(Actor& actor, const Partition& partition) {
  const Resource& spare = actor[partition.spare];
  Delete(actor, partition.arena, actor[spare.holders.first]);
  Delete(actor, partition.arena, spare, spare.name().size());
  actor.Set(partition.spare, {});
}

// The name must have no resource, and the partition must have tokens.
[[gnu::always_inline]] inline const Request& AddSoleHold(Actor& actor, const Txn& txn,
                                                         const Key& key, Mode mode, Scope scope) {
  const Partition& partition = key.partition;
  ResourcesOf(actor, partition).MakeRoom();
  const Resource* spare = actor.Find(partition.spare);
  const bool fits =
      spare != nullptr && GrainsFor(spare->name().size()) == GrainsFor(key.name.size());
  // Filling it changes nothing that a spare must have, so that needs no undoing.
  if (fits) actor.Set(partition.spare, {});
  Resource& resource = fits ? const_cast<Resource&>(*spare) : NewSolePair(actor, key);
  auto& request = const_cast<Request&>(actor[resource.holders.first]);
  FillResource(actor, resource, key);
  FillRequest(actor, request, txn, key, mode, scope);
  request.token = ++partition.last_token;
  return request;
}

// Otherwise the slot's latch and the partition's are enough to remove the hold.
inline bool NeedsGraphLatch(const Resource& resource, const Request& hold) {
  return !resource.waiters.empty() || hold.mirror;
}

inline bool IsSoleHold(const Actor& actor, const Resource& resource, const Request& hold) {
  return hold.in_queue.prev == actor.RefOf(hold) && !NeedsGraphLatch(resource, hold) &&
         hold.count == 1 && !hold.is_indexed;
}

// The step must end before anything else is added.
[[gnu::always_inline]] inline void RemoveSoleHold(Actor& actor, const Txn& txn,
                                                  const Partition& partition,
                                                  const Resource& resource, const Request& hold) {
  UnlinkFromTxn(actor, txn, hold);
  ResourcesOf(actor, partition).Remove(resource);
  if (partition.spare) [[unlikely]] {
    DeleteSpare(actor, partition);
  }
  actor.Set(partition.spare, actor.RefOf(resource));
}

}  // namespace lockgraph::table
