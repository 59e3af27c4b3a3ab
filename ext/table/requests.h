#pragma once

// Making and freeing the records of requests, under the latches that queues.h asks for. It is all
// inline, as most locks are *lone*: the only request for their name, which needs no queue rule.

#include "table/queues.h"
#include "table/txns.h"

namespace lockgraph::table {

// The low bits of a request's id say which counter it came from: a partition's, or the one for
// waits.
constexpr std::uint64_t kIdLanes = 128;
static_assert(kPartitions < kIdLanes);

inline bool HasTokens(const Actor& actor, const Partition& partition) {
  return partition.requests < actor.header().token_ceiling.load(std::memory_order_relaxed);
}

// A connection that asks while it holds nothing begins a new transaction, or retries an aborted
// one.
[[gnu::always_inline]] inline void BeginIfIdle(Actor& actor, const Txn& txn, SiteId site,
                                               std::int64_t now_us) {
  if (txn.request_count != 0) return;
  if (txn.kind == TxnKind::kNamed || !txn.followers.empty()) {
    if (txn.home == kNoSite) actor.Set(txn.home, site);
    return;
  }
  if (txn.home != site) actor.Set(txn.home, site);
  if (txn.work != 0) actor.Set(txn.work, 0);
  txn.rows_at_start = txn.rows;
  txn.may_block_others = false;
  if (txn.retrying && txn.timestamp != 0) [[unlikely]] {
    actor.Add(txn.restarts, 1);
  } else {
    actor.Set(txn.timestamp, NextTimestamp(actor.header()));
    if (txn.restarts != 0) actor.Set(txn.restarts, 0);
    txn.since_us = now_us;
  }
  if (txn.retrying) actor.Set(txn.retrying, false);
}

[[gnu::always_inline]] inline const Resource& AddResource(Actor& actor, const Key& key) {
  const auto resources = ResourcesOf(actor, key.partition);
  resources.MakeRoom();
  auto& resource = New<Resource>(actor, key.partition.arena, key.name.size());
  resource.site = key.site;
  resource.name_size = static_cast<std::uint32_t>(key.name.size());
  CopyBytes(reinterpret_cast<char*>(&resource + 1), key.name);
  resources.Insert(resource, key.hash);
  return resource;
}

[[gnu::always_inline]] inline Request& AddRequest(Actor& actor, const Txn& txn, const Key& key,
                                                  const Resource& resource, Mode mode,
                                                  Scope scope) {
  const std::int64_t now_us = os::WallUs();
  auto& request = New<Request>(actor, key.partition.arena);
  const auto lane = static_cast<std::uint64_t>(&key.partition - actor.header().partitions.data());
  request.id = static_cast<RequestId>(++key.partition.requests) * kIdLanes + lane;
  request.resource = actor.RefOf(resource);
  request.txn = actor.RefOf(txn);
  request.since_us = now_us;
  request.stored_mode = mode;
  request.scope = scope;
  BeginIfIdle(actor, txn, key.site, now_us);
  RequestsOf(actor, txn).AppendNew(request);
  actor.Add(txn.request_count, 1);
  return request;
}

[[gnu::always_inline]] inline void DeleteRequest(Actor& actor, const Txn& txn,
                                                 const Partition& partition,
                                                 const Request& request) {
  RequestsOf(actor, txn).Remove(request);
  actor.Add(txn.request_count, -1);
  Delete(actor, partition.arena, request);
}

[[gnu::always_inline]] inline void DeleteResource(Actor& actor, const Partition& partition,
                                                  const Resource& resource) {
  ResourcesOf(actor, partition).Remove(resource);
  Delete(actor, partition.arena, resource, resource.name().size());
}

// The name must have no resource, and the partition must have tokens.
[[gnu::always_inline]] inline const Request& AddLoneHold(Actor& actor, const Txn& txn,
                                                         const Key& key, Mode mode, Scope scope) {
  const Resource& resource = AddResource(actor, key);
  Request& request = AddRequest(actor, txn, key, resource, mode, scope);
  request.token = ++key.partition.last_token;
  // Both records are new, so their links need no undoing.
  request.in_queue.prev = const_cast<Resource&>(resource).holders.first = actor.RefOf(request);
  return request;
}

inline bool IsLone(const Actor& actor, const Resource& resource, const Request& hold) {
  return hold.in_queue.prev == actor.RefOf(hold) && resource.waiters.empty() && !hold.mirror;
}

// Leaves the step open.
[[gnu::always_inline]] inline void RemoveLoneHold(Actor& actor, const Txn& txn,
                                                  const Partition& partition,
                                                  const Resource& resource, const Request& hold) {
  DeleteRequest(actor, txn, partition, hold);
  DeleteResource(actor, partition, resource);
}

}  // namespace lockgraph::table
