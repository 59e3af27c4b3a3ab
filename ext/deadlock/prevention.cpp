#include "deadlock/prevention.h"

#include "core/prevention.h"
#include "deadlock/history.h"
#include "deadlock/victims.h"
#include "hosts/hosts.h"
#include "lock/endings.h"
#include "lock/turns.h"
#include "table/queues.h"
#include "table/txns.h"

namespace lockgraph::deadlock {
namespace {

using QueueNames = std::vector<std::pair<SiteId, std::string>>;

// Returns false where the queue must be judged again.
bool CarryOut(const GraphLatched& latched, Method method, const Sentence& sentence) {
  const std::span<const WaitEdge> reason(&sentence.reason, 1);
  if (FindWaitOf(latched, sentence.reason) == nullptr || ReapAlong(latched, reason)) return false;
  const Deadlock record = {.method = method, .path = DescribePath(latched, reason)};
  // No part of a node may go on waiting. A connection that is wounded already keeps running.
  const auto abort_if_due = [&](const Txn& txn) {
    // An older one waits for a prepared one, which waits for nobody.
    if (IsPrepared(txn)) return;
    if (!txn.waits.empty() || (txn.id == sentence.txn && txn.abort.cause == Cause::kNone)) {
      AbortVictim(latched, txn, sentence.cause, record);
    }
  };
  const Txn& node = *table::FindTxn(latched, sentence.node);
  for (const Txn& follower : table::FollowersOf(latched, node)) abort_if_due(follower);
  abort_if_due(node);
  return true;
}

// Whether the entry's node waits for anything else.
bool WaitsElsewhere(const GraphLatched& latched, const QueueEntry& entry) {
  bool waits = false;
  ForEachWaitOfNode(latched, *table::FindTxn(latched, entry.node),
                    [&](const Request& wait) { waits |= wait.id != entry.id; });
  return waits;
}

bool IsQueueOfTurns(const GraphLatched& latched, const Queue& queue) {
  const auto is_connection = [&](const QueueEntry& entry) {
    return table::FindTxn(latched, entry.txn)->kind == TxnKind::kConnection;
  };
  return lock::IsFileLockName(queue.name) && std::ranges::all_of(queue.holders, is_connection) &&
         std::ranges::all_of(queue.waiters, is_connection) &&
         std::ranges::all_of(queue.holders, [](const auto& hold) { return hold.mode == Mode::kX; });
}

// Every writer meets every other at SQLite's write lock, so judging each edge there would abort
// most of them. An edge can be on a cycle only while its blocker waits for something else, and its
// waiter has something that others could wait for. It is judged then.
std::vector<Sentence> JudgeTurns(const GraphLatched& latched, Method method, const Queue& queue) {
  const auto has_more = [&](const QueueEntry& waiter) {
    const Txn& txn = *table::FindTxn(latched, waiter.txn);
    // A connection that waits changes its count only under the graph latch.
    return txn.request_count > 1 || txn.graph.leader || !txn.graph.followers.empty();
  };
  const auto judge = [&](const QueueEntry& blocker, std::span<const QueueEntry> behind) {
    if (!WaitsElsewhere(latched, blocker)) return std::vector<Sentence>();
    for (const QueueEntry& waiter : behind) {
      if (!has_more(waiter)) continue;
      auto sentences = Prevent({queue.site, queue.name, {blocker}, {waiter}}, method);
      if (!sentences.empty()) return sentences;
    }
    return std::vector<Sentence>();
  };
  for (const QueueEntry& holder : queue.holders) {
    if (auto sentences = judge(holder, queue.waiters); !sentences.empty()) return sentences;
  }
  for (std::span<const QueueEntry> rest = queue.waiters; !rest.empty(); rest = rest.subspan(1)) {
    if (auto sentences = judge(rest.front(), rest.subspan(1)); !sentences.empty()) return sentences;
  }
  return {};
}

std::vector<Sentence> Judge(const GraphLatched& latched, Method method, SiteId site,
                            std::string_view name) {
  const table::Key key(latched.header(), site, name);
  return table::Latched(latched, key.partition.latch, [&] {
    const Resource* resource = FindResource(latched, key);
    if (resource == nullptr || resource->waiters.empty() || hosts::IsRemote(latched, site))
      return std::vector<Sentence>();
    const Queue queue = CopyQueue(latched, *resource);
    return IsQueueOfTurns(latched, queue) ? JudgeTurns(latched, method, queue)
                                          : Prevent(queue, method);
  });
}

bool LosesAWait(const GraphLatched& latched, const Sentence& sentence) {
  bool loses = false;
  ForEachWaitOfNode(latched, *table::FindTxn(latched, sentence.node),
                    [&](const Request& wait) { loses |= !IsPrepared(latched[wait.txn]); });
  return loses;
}

void PreventIn(const GraphLatched& latched, Method method, const QueueNames& queues) {
  // Grants wait, so that the edges stand until every sentence is carried out.
  QueueNames due;
  {
    lock::Collect postponed(latched.session().postponed_grants);
    const auto carry_out = [&](const Sentence& each) { return CarryOut(latched, method, each); };
    for (const auto& [site, name] : queues) {
      for (std::uint32_t rounds = 0;; latched.CountHop(rounds)) {
        const std::vector<Sentence> sentences = Judge(latched, method, site, name);
        // Nothing can have ended the first one's wait, so judging again would change nothing.
        if (!sentences.empty() && FindWaitOf(latched, sentences.front().reason) == nullptr) {
          latched.file().FailDamaged();
        }
        // JudgeTurns() passes one sentence at a time.
        const bool may_be_more = !sentences.empty() && lock::IsFileLockName(name) &&
                                 LosesAWait(latched, sentences.front());
        if (std::ranges::all_of(sentences, carry_out) && !may_be_more) break;
      }
    }
    due = postponed.Take();
  }
  for (const auto& [site, name] : due) Rescan(latched, site, name);
}

}  // namespace

void PreventAround(const GraphLatched& latched, Method method, const Request& request) {
  const Resource& asked = latched[request.resource];
  const Txn& node = NodeOf(latched, latched[request.txn]);
  QueueNames queues;
  // A wounded connection keeps its holds, so it may still be in an older one's way as it waits
  // anew. So may a prepared transaction, as a connection that has joined it waits. And the edges
  // to its turns count from now on.
  const auto add_held = [&](const Txn& txn) {
    if (txn.kind == TxnKind::kNamed && !IsPrepared(txn)) return;
    table::WithTxnLatch(latched, txn, [&] {
      for (const Request& held : table::RequestsOf(latched, txn)) {
        const Resource& resource = latched[held.resource];
        if (resource.waiters.empty() || &held == &request) continue;
        if (lock::IsFileLockName(resource.name()) || (method == Method::kWoundWait && !held.wait)) {
          queues.emplace_back(resource.site, resource.name());
        }
      }
    });
  };
  if (request.wait && node.graph.may_block_others) {
    add_held(node);
    for (const Txn& follower : table::FollowersOf(latched, node)) add_held(follower);
  }
  queues.emplace_back(asked.site, asked.name());
  PreventIn(latched, method, queues);
}

void PreventEverywhere(const GraphLatched& latched, Method method) {
  QueueNames queues;
  for (const Resource& resource : table::Contended(latched)) {
    queues.emplace_back(resource.site, resource.name());
  }
  PreventIn(latched, method, queues);
}

}  // namespace lockgraph::deadlock
