#include "cluster/origin.h"

#include "durable/durable_file.h"
#include "hosts/hosts.h"
#include "lock/endings.h"
#include "lock/graph_latch.h"
#include "lock/reaper.h"
#include "lock/sites.h"
#include "remote/requests.h"
#include "table/blob.h"
#include "table/txns.h"
#include "twophase/prepared.h"

namespace lockgraph::cluster {
namespace {

wire::Identity IdentityOf(const Txn& txn) {
  return {txn.id,
          std::string(txn.name.view()),
          {txn.rank.timestamp, txn.rank.priority, table::WorkOf(txn),
           txn.request_count - txn.wait_count, txn.rank.restarts}};
}

bool HasSoleWait(const Txn& txn) {
  return txn.wait_count <= 1 && !txn.graph.leader && txn.graph.followers.empty();
}

bool Waits(const GraphLatched& latched, const Txn& node) {
  bool waits = false;
  ForEachWaitOfNode(latched, node, [&](const Request& /*wait*/) { waits = true; });
  return waits;
}

}  // namespace

bool Origin::IsMember() const {
  return membership_ == HostAt(session_, kThisHost).membership &&
         hosts::HasLease(session_, kThisHost);
}

void Origin::Forward(const GraphLatched& latched, const table::Mirror& mirror) {
  const bool fails_over = mirror.host == kThisHost;
  if (!mirror.request) {
    // A holder that has lost its lease may need the rest of the home's to finish.
    if (asked_.contains(mirror.id) && (!fails_over || IsMember()))
      peer_.Send(wire::Drop{mirror.id});
    return Forget(mirror.id);
  }
  if (!mirror.is_of_host || asked_.contains(mirror.id)) return;
  if (!fails_over) return peer_.Send(NoteAsked(latched, mirror, 0));
  const SiteId site = latched[latched[mirror.request].resource].site;
  const auto found = reclaimed_.find(SiteName(latched, site));
  if (found != reclaimed_.end() && IsMember())
    peer_.Send(NoteAsked(latched, mirror, found->second));
}

void Origin::Forget(RequestId request) {
  const auto asked = asked_.extract(request);
  if (asked && --askers_[asked.mapped().txn].requests == 0) askers_.erase(asked.mapped().txn);
}

void Origin::FollowHomes(const GraphLatched& latched, const Epochs& epochs) {
  const std::int64_t membership = HostAt(latched, kThisHost).membership;
  const bool is_same_member = std::exchange(membership_, membership) == membership;
  const std::size_t lost = std::erase_if(reclaimed_, [&](const auto& entry) {
    const auto now = epochs.find(entry.first);
    return !is_same_member || now == epochs.end() || now->second != entry.second;
  });
  std::vector<RequestId> void_requests;
  for (auto each = asked_.begin(); lost != 0 && each != asked_.end(); ++each) {
    if (each->second.epoch != 0 && !reclaimed_.contains(SiteName(latched, each->second.site)))
      void_requests.push_back(each->first);
  }
  for (const RequestId request : void_requests) Forget(request);
  if (membership == 0 || !IsMember()) return;

  for (const auto& [name, epoch] : epochs) {
    if (!reclaimed_.emplace(name, epoch).second) continue;
    wire::Reclaim reclaim = {name, epoch, membership};
    const SiteId site = lock::LookUpSite(latched, name);
    for (const table::Mirror& mirror : table::MirrorsAt(latched, kThisHost)) {
      if (latched[latched[mirror.request].resource].site == site)
        reclaim.requests.push_back(NoteAsked(latched, mirror, epoch));
    }
    peer_.Send(reclaim);
  }
}

wire::Ask Origin::NoteAsked(const GraphLatched& latched, const table::Mirror& mirror,
                            std::int64_t epoch) {
  const Request& request = latched[mirror.request];
  const table::Resource& resource = latched[request.resource];
  const Txn& txn = latched[request.txn];
  const Txn& node = NodeOf(latched, txn);
  const table::Settings& settings = latched.header().settings;
  asked_[mirror.id] = {latched.RefOf(mirror), txn.id, epoch, resource.site};
  const bool sole_wait = HasSoleWait(txn);
  askers_[txn.id] = {node.id, askers_[txn.id].requests + 1, sole_wait};
  const bool alone = node.graph.followers.empty() && node.request_count == 1;
  return {mirror.id,
          IdentityOf(txn),
          IdentityOf(node),
          std::string(lock::SiteName(latched, resource.site)),
          std::string(resource.name()),
          request.mode(),
          request.scope,
          mirror.may_queue,
          alone,
          settings.method,
          settings.victim,
          sole_wait,
          epoch,
          request.since_us,
          request.wait ? 0 : request.token};
}

const Request* Origin::FindRequest(const GraphLatched& latched, RequestId id) {
  const auto found = asked_.find(id);
  if (found == asked_.end()) return nullptr;
  const table::Mirror& mirror = latched[found->second.mirror];
  return mirror.is_of_host ? latched.Find(mirror.request) : nullptr;
}

void Origin::On(const GraphLatched& latched, const wire::AskResult& answer) {
  const Request* request = FindRequest(latched, answer.request);
  if (request == nullptr || !request->wait) return;
  // An earlier home may have granted what the present one knows as a wait.
  if (answer.epoch != asked_.at(answer.request).epoch || (answer.epoch != 0 && !IsMember())) return;
  if (answer.cause != Cause::kNone) {
    return remote::RefuseElsewhere(latched, *request, answer.cause, Printable(answer.detail));
  }
  if (answer.token > 0) {
    // The home's first answer is awaited however short the timeout is.
    if (latched[request->mirror].answered && table::GiveUpIfOverdue(latched, *request)) {
      lock::ReapIfGone(latched, latched[request->txn]);
      return;
    }
    const table::Partition& partition = PartitionOf(latched.header(), latched[request->resource]);
    return table::Latched(latched, partition.latch,
                          [&] { table::Grant(latched, *request, answer.token); });
  }
  const table::Mirror& mirror = latched[request->mirror];
  table::IfRoom(latched, [&] { WriteBlob(latched, mirror.detail, Printable(answer.detail)); });
  latched.Set(mirror.answered, true);
  latched.Commit();
  if (const auto* sleeper = latched.Find(latched[request->txn].sleeper)) latched.Wake(*sleeper);
}

void Origin::On(const GraphLatched& latched, const wire::AbortNotice& notice) {
  const Txn* txn = table::FindTxn(latched, notice.txn);
  const auto is_its = [&](RequestId id) {
    const Request* request = FindRequest(latched, id);
    return request != nullptr && &latched[request->txn] == txn;
  };
  if (!IsAbort(notice.cause) || std::ranges::none_of(notice.requests, is_its)) return;
  const std::string detail = Printable(notice.detail);
  if (!notice.only_if_waiting) Abort(latched, *txn, notice.cause, detail);
  // No part of a wounded node may go on waiting.
  const Txn& node = NodeOf(latched, *txn);
  if (notice.cause != Cause::kWounded || !Waits(latched, node)) return;
  for (const Txn& follower : FollowersOf(latched, node)) {
    if (!follower.waits.empty()) Abort(latched, follower, notice.cause, detail);
  }
  if (!node.waits.empty()) Abort(latched, node, notice.cause, detail);
}

void Origin::On(const GraphLatched& /*latched*/, const wire::Keeping& keeping) {
  watched_.try_emplace(keeping.txn);
}

void Origin::ExpectPrepare(const GraphLatched& latched, TxnId id) {
  if (const Txn* txn = table::FindTxn(latched, id)) watched_[id] = {txn->rank.restarts};
}

void Origin::ReportRegrouped(const GraphLatched& latched) {
  for (auto& [id, asker] : askers_) {
    const Txn* txn = table::FindTxn(latched, id);
    if (txn == nullptr) continue;
    if (NodeOf(latched, *txn).id == asker.node && (!asker.sole_wait || HasSoleWait(*txn))) continue;
    asker.sole_wait = false;
    asker.node = NodeOf(latched, *txn).id;
    peer_.Send(wire::Regroup{id, IdentityOf(NodeOf(latched, *txn))});
  }
}

void Origin::ReportFates() {
  if (watched_.empty()) return;
  std::map<TxnId, std::uint32_t> ended;
  UnderGraphLatch(session_, [&](const GraphLatched& latched) {
    for (auto& [id, watched] : watched_) {
      const Txn* txn = table::FindTxn(latched, id);
      if (txn != nullptr && IsPrepared(*txn)) {
        if (txn->two_phase.phase == table::Phase::kInDoubt &&
            !std::exchange(watched.reported_doubt, true)) {
          peer_.Send(wire::Fate{id});
        }
      } else if (txn != nullptr && twophase::IsBeingRecorded(*txn)) {
        watched.preparing_at_restarts = txn->rank.restarts;
      } else if (txn == nullptr || txn->abort.cause != Cause::kNone ||
                 watched.preparing_at_restarts != txn->rank.restarts) {
        const bool is_live = txn != nullptr && txn->abort.cause == Cause::kNone;
        ended[id] = is_live ? txn->rank.restarts + 1 : 0;
      }
    }
  });
  if (ended.empty()) return;
  const durable::Durable durable(session_.space->database(), session_.interrupted());
  for (const auto& [id, live_attempt] : ended) {
    peer_.Send(wire::Fate{id, true, twophase::WasCommitted(durable, id), live_attempt});
    watched_.erase(id);
  }
}

}  // namespace lockgraph::cluster
