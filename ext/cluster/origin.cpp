#include "cluster/origin.h"

#include "space/endings.h"
#include "space/in_doubt.h"
#include "space/prepared_store.h"
#include "space/reaper.h"
#include "space/remote.h"
#include "space/sites.h"
#include "table/blob.h"
#include "table/txns.h"

namespace lockgraph::cluster {
namespace {

wire::Identity IdentityOf(const Txn& txn) {
  return {txn.id,
          std::string(txn.name.view()),
          {txn.timestamp, txn.priority, table::WorkOf(txn), txn.request_count - txn.wait_count,
           txn.restarts}};
}

bool Waits(Session& session, const Txn& node) {
  bool waits = false;
  ForEachWaitOfNode(session, node, [&](const Request& /*wait*/) { waits = true; });
  return waits;
}

}  // namespace

void Origin::Forward(const table::Mirror& mirror) {
  if (mirror.request) {
    if (mirror.is_of_host) Ask(mirror);
  } else if (const auto asked = asked_.extract(mirror.id)) {
    if (--askers_[asked.mapped().txn].requests == 0) askers_.erase(asked.mapped().txn);
    peer_.Send(wire::Drop{mirror.id});
  }
}

void Origin::Ask(const table::Mirror& mirror) {
  const Request& request = session_[mirror.request];
  const table::Resource& resource = session_[request.resource];
  const Txn& txn = session_[request.txn];
  const Txn& node = NodeOf(session_, txn);
  const table::Settings& settings = session_.header().settings;
  asked_[mirror.id] = {session_.RefOf(mirror), txn.id};
  askers_[txn.id] = {node.id, askers_[txn.id].requests + 1};
  const bool alone =
      node.kind == table::TxnKind::kConnection && node.followers.empty() && node.request_count == 1;
  peer_.Send(wire::Ask{mirror.id, IdentityOf(txn), IdentityOf(node),
                       std::string(space::SiteName(session_, resource.site)),
                       std::string(resource.name()), request.mode(), request.scope,
                       mirror.may_queue, alone, settings.method, settings.victim});
}

const Request* Origin::FindRequest(RequestId id) {
  const auto found = asked_.find(id);
  if (found == asked_.end()) return nullptr;
  const table::Mirror& mirror = session_[found->second.mirror];
  return mirror.is_of_host ? session_.Find(mirror.request) : nullptr;
}

void Origin::On(const wire::Answer& answer) {
  const Request* request = FindRequest(answer.request);
  if (request == nullptr || !request->wait) return;
  if (answer.cause != Cause::kNone) {
    return space::RefuseElsewhere(session_, *request, answer.cause, Printable(answer.detail));
  }
  if (answer.token > 0) {
    // The home's first answer is awaited however short the timeout is.
    if (session_[request->mirror].answered && table::GiveUpIfOverdue(session_, *request)) {
      space::ReapIfGone(session_, session_[request->txn]);
      return;
    }
    const table::Partition& partition = PartitionOf(session_.header(), session_[request->resource]);
    return table::Latched(session_, partition.latch,
                          [&] { table::Grant(session_, *request, answer.token); });
  }
  const table::Mirror& mirror = session_[request->mirror];
  table::IfRoom(session_, [&] { WriteBlob(session_, mirror.detail, Printable(answer.detail)); });
  session_.Set(mirror.answered, true);
  session_.Commit();
  if (const auto* sleeper = session_.Find(session_[request->txn].sleeper)) session_.Ring(*sleeper);
}

void Origin::On(const wire::Verdict& verdict) {
  const Txn* txn = table::FindTxn(session_, verdict.txn);
  const auto is_its = [&](RequestId id) {
    const Request* request = FindRequest(id);
    return request != nullptr && &session_[request->txn] == txn;
  };
  if (!IsAbort(verdict.cause) || std::ranges::none_of(verdict.requests, is_its)) return;
  const std::string detail = Printable(verdict.detail);
  if (!verdict.only_if_waiting) Abort(session_, *txn, verdict.cause, detail);
  // No part of a wounded node may go on waiting.
  const Txn& node = NodeOf(session_, *txn);
  if (verdict.cause != Cause::kWounded || !Waits(session_, node)) return;
  for (const Txn& follower : FollowersOf(session_, node)) {
    if (!follower.waits.empty()) Abort(session_, follower, verdict.cause, detail);
  }
  if (!node.waits.empty()) Abort(session_, node, verdict.cause, detail);
}

void Origin::On(const wire::Keeping& keeping) { watched_.try_emplace(keeping.txn); }

void Origin::ExpectPrepare(TxnId id) {
  if (const Txn* txn = table::FindTxn(session_, id)) watched_[id] = {txn->restarts};
}

void Origin::ReportRegrouped() {
  for (auto& [id, asker] : askers_) {
    const Txn* txn = table::FindTxn(session_, id);
    if (txn == nullptr || NodeOf(session_, *txn).id == asker.node) continue;
    asker.node = NodeOf(session_, *txn).id;
    peer_.Send(wire::Regroup{id, IdentityOf(NodeOf(session_, *txn))});
  }
}

void Origin::ReportFates() {
  if (watched_.empty()) return;
  std::vector<TxnId> ended;
  UnderGraphLatch(session_, [&] {
    for (auto& [id, watched] : watched_) {
      const Txn* txn = table::FindTxn(session_, id);
      if (txn != nullptr && space::IsPrepared(*txn)) {
        if (txn->phase == table::Phase::kInDoubt && !std::exchange(watched.told_of_doubt, true)) {
          peer_.Send(wire::Fate{id});
        }
      } else if (txn == nullptr || txn->abort_cause != Cause::kNone ||
                 watched.preparing_at_restarts != txn->restarts) {
        ended.push_back(id);
      }
    }
  });
  if (ended.empty()) return;
  const space::Durable durable(session_.space->database(), session_.interrupted());
  for (const TxnId id : ended) {
    peer_.Send(wire::Fate{id, true, WasCommitted(durable, id)});
    watched_.erase(id);
  }
}

}  // namespace lockgraph::cluster
