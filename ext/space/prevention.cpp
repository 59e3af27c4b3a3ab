#include "space/prevention.h"

#include "core/prevention.h"
#include "space/endings.h"
#include "space/in_doubt.h"
#include "space/sites.h"
#include "space/victims.h"
#include "table/queues.h"
#include "table/txns.h"

namespace lockgraph::space {
namespace {

using QueueNames = std::vector<std::pair<SiteId, std::string>>;

// Returns false where the queue must be judged again.
bool CarryOut(Session& session, Method method, const Sentence& sentence) {
  const std::span<const WaitEdge> reason(&sentence.reason, 1);
  if (FindWaitOf(session, sentence.reason) == nullptr || ReapAlong(session, reason)) return false;
  const Deadlock record = {.method = method, .path = DescribePath(session, reason)};
  // No part of a node may go on waiting. A connection that is wounded already keeps running.
  const auto abort_if_due = [&](const Txn& txn) {
    // An older one waits for a prepared one, which waits for nobody.
    if (IsPrepared(txn)) return;
    if (!txn.waits.empty() || (txn.id == sentence.txn && txn.abort_cause == Cause::kNone)) {
      AbortVictim(session, txn, sentence.cause, record);
    }
  };
  const Txn& node = *table::FindTxn(session, sentence.node);
  for (const Txn& follower : table::FollowersOf(session, node)) abort_if_due(follower);
  abort_if_due(node);
  return true;
}

std::vector<Sentence> Judge(Session& session, Method method, SiteId site, std::string_view name) {
  const table::Key key(session.header(), site, name);
  return table::Latched(session, key.partition.latch, [&] {
    const Resource* resource = FindResource(session, key);
    if (resource == nullptr || resource->waiters.empty() || IsRemote(session, site))
      return std::vector<Sentence>();
    return Prevent(CopyQueue(session, *resource), method);
  });
}

void PreventIn(Session& session, Method method, const QueueNames& queues) {
  // Grants wait, so that the edges stand until every sentence is carried out.
  QueueNames due;
  {
    Collect postponed(session.postponed_grants);
    const auto carry_out = [&](const Sentence& each) { return CarryOut(session, method, each); };
    for (const auto& [site, name] : queues) {
      for (std::uint32_t rounds = 0;; session.CountHop(rounds)) {
        const std::vector<Sentence> sentences = Judge(session, method, site, name);
        // Nothing can have ended the first one's wait, so judging again would change nothing.
        if (!sentences.empty() && FindWaitOf(session, sentences.front().reason) == nullptr) {
          session.file().FailDamaged();
        }
        if (std::ranges::all_of(sentences, carry_out)) break;
      }
    }
    due = postponed.Take();
  }
  for (const auto& [site, name] : due) Rescan(session, site, name);
}

}  // namespace

void PreventAround(Session& session, Method method, const Request& request) {
  const Resource& asked = session[request.resource];
  const Txn& node = NodeOf(session, session[request.txn]);
  QueueNames queues;
  // A wounded connection keeps its holds, so it may still be in an older one's way as it waits
  // anew. So may a prepared transaction, as a connection that has joined it waits.
  const auto add_held = [&](const Txn& txn) {
    if (txn.kind == TxnKind::kNamed && !IsPrepared(txn)) return;
    table::WithTxnLatch(session, txn, [&] {
      for (const Request& held : table::RequestsOf(session, txn)) {
        const Resource& resource = session[held.resource];
        if (!held.wait && !resource.waiters.empty())
          queues.emplace_back(resource.site, resource.name());
      }
    });
  };
  if (method == Method::kWoundWait && request.wait && node.may_block_others) {
    add_held(node);
    for (const Txn& follower : table::FollowersOf(session, node)) add_held(follower);
  }
  queues.emplace_back(asked.site, asked.name());
  PreventIn(session, method, queues);
}

void PreventEverywhere(Session& session, Method method) {
  QueueNames queues;
  for (const Resource& resource : table::Contended(session)) {
    queues.emplace_back(resource.site, resource.name());
  }
  PreventIn(session, method, queues);
}

}  // namespace lockgraph::space
