// How a home takes over the requests that another host has at a failover site.

#include "cluster/home.h"
#include "core/flat.h"
#include "hosts/hosts.h"
#include "lock/endings.h"
#include "lock/sites.h"
#include "table/queues.h"
#include "table/txns.h"

namespace lockgraph::cluster {
namespace {

// The requests that one host's proxies have at one site, each until it has been matched.
class Unmatched {
 public:
  Unmatched(const GraphLatched& latched, HostId host, SiteId site) {
    for (const Txn& txn : table::NamedTxnsOf(latched, nullptr)) {
      if (txn.remote.host != host) continue;
      for (const Request& request : table::RequestsOf(latched, txn)) {
        const Resource& resource = latched[request.resource];
        if (resource.site != site) continue;
        requests_.emplace(Key{txn.id, resource.name(), request.mode(), request.scope,
                              request.wait ? 0 : request.token},
                          &request);
      }
    }
  }

  // A hold is matched by its token. A wait takes a wait if there is one, and else any hold.
  const Request* Take(const wire::Ask& ask) {
    Key key = {ask.txn.id, ask.name, ask.mode, ask.scope, ask.token};
    const auto found = requests_.lower_bound(key);
    if (found == requests_.end()) return nullptr;
    if (ask.token == 0) std::get<Token>(key) = std::get<Token>(found->first);
    return found->first == key ? requests_.extract(found).mapped() : nullptr;
  }

  [[nodiscard]] auto rest() const { return std::vector(requests_.begin(), requests_.end()); }

 private:
  using Key = std::tuple<TxnId, std::string, Mode, Scope, Token>;
  std::multimap<Key, const Request*> requests_;
};

}  // namespace

void Home::On(const wire::Reclaim& reclaim) {
  flat::Require(
      reclaim.epoch > 0 && reclaim.membership > 0 &&
      (reclaims_.size() < 2 * std::size_t{kMaxSites} || reclaims_.contains(reclaim.site)));
  Reclaimed fresh = {reclaim.epoch, reclaim.membership};
  for (const wire::Ask& ask : reclaim.requests) {
    flat::Require(!ask.name.empty() && ask.name.size() <= kMaxNameBytes && ask.token >= 0 &&
                  ask.site == reclaim.site && ask.epoch == reclaim.epoch);
    fresh.aside[ask.request] = ask;
  }
  ForgetPlacedAt(std::exchange(reclaims_[reclaim.site], std::move(fresh)).site);
}

bool Home::HasReclaimAside(const std::string& site, std::int64_t epoch,
                           std::int64_t membership) const {
  const auto found = reclaims_.find(site);
  return found != reclaims_.end() && found->second.site == kNoSite &&
         found->second.epoch == epoch && found->second.membership == membership;
}

bool Home::IsInForce(const Reclaimed& reclaimed) const {
  return reclaimed.site != kNoSite && hosts::HasLease(session_, kThisHost) &&
         reclaimed.own_membership == HostAt(session_, kThisHost).membership &&
         reclaimed.membership == peer_.record().membership;
}

bool Home::IsInForce(const Placed& placed) const {
  if (placed.epoch == 0) return true;
  const auto found = reclaims_.find(lock::SiteName(session_, placed.site));
  return found != reclaims_.end() && IsInForce(found->second);
}

bool Home::SetAside(const wire::Ask& ask) {
  const auto found = reclaims_.find(ask.site);
  if (found == reclaims_.end() || found->second.epoch != ask.epoch) return true;
  flat::Require(ask.token == 0);
  if (found->second.site == kNoSite) found->second.aside[ask.request] = ask;
  return !IsInForce(found->second);
}

void Home::ForgetPlacedAt(SiteId site) {
  if (site == kNoSite) return;
  std::erase_if(placed_, [&](const auto& entry) {
    const auto& [request, placed] = entry;
    if (placed.epoch == 0 || (placed.site != site && placed.site != kNoSite)) return false;
    if (const auto found = requests_.find(placed.txn); found != requests_.end()) {
      found->second.held.erase(request);
      found->second.waiting.erase(request);
      if (found->second.held.empty() && found->second.waiting.empty()) requests_.erase(found);
    }
    return true;
  });
}

void Home::ForgetOldReclaims(const std::function<std::int64_t(const std::string&)>& epoch_of) {
  std::erase_if(reclaims_, [&](const auto& entry) {
    const auto& [name, reclaimed] = entry;
    const std::int64_t epoch = epoch_of(name);
    if (reclaimed.site == kNoSite) return reclaimed.epoch < epoch;
    if (reclaimed.epoch == epoch && IsInForce(reclaimed)) return false;
    ForgetPlacedAt(reclaimed.site);
    return true;
  });
}

void Home::Bind(const wire::Ask& ask, SiteId site, const Request& request) {
  placed_[ask.request] = {ask.txn.id, site, ask.name, ask.mode, ask.scope, request.id, ask.epoch};
  if (request.wait) {
    requests_[ask.txn.id].waiting[ask.request] = request.id;
  } else {
    requests_[ask.txn.id].held.insert(ask.request);
  }
}

std::vector<wire::Ask> Home::TakeUpReclaim(const GraphLatched& latched, SiteId site) {
  Reclaimed& reclaimed = reclaims_.find(lock::SiteName(latched, site))->second;
  peer_.record().membership = reclaimed.membership;
  std::vector<wire::Ask> asks;
  asks.reserve(reclaimed.aside.size());
  for (const auto& [request, ask] : reclaimed.aside) asks.push_back(ask);
  // Holds first, so that no wait takes one that is claimed.
  std::stable_partition(asks.begin(), asks.end(),
                        [](const wire::Ask& ask) { return ask.token != 0; });

  Unmatched unmatched(latched, peer_.id, site);
  std::vector<const Request*> spare;
  std::vector<wire::Ask> to_place;
  for (wire::Ask& ask : asks) {
    const Txn* known = FindProxy(latched, ask.txn.id);
    if (ask.token == 0 && (known == nullptr || IsPrepared(*known))) {
      to_place.push_back(std::move(ask));
      continue;
    }
    const Txn& proxy = MakeProxy(latched, ask.txn);
    SetNode(latched, proxy, ask.node);
    NodeOf(latched, proxy).graph.may_block_others = true;
    latched.Set(proxy.remote.sole_wait, false);
    latched.Commit();
    const table::Key key(latched.header(), site, ask.name);
    const Request* request = unmatched.Take(ask);
    table::Latched(latched, key.partition.latch, [&] {
      if (request == nullptr && ask.token != 0 && hosts::IsRemote(latched, site)) {
        request =
            &RestoreHold(latched, proxy, key, {ask.mode, 1, ask.token, ask.since_us, ask.scope});
      }
      // Granted while the origin was away, or else a hold that it has given up and wants again.
      if (request != nullptr && ask.token == 0 && !request->wait &&
          (hosts::IsRemote(latched, site) || !RenewToken(latched, *request)))
        spare.push_back(std::exchange(request, nullptr));
    });
    if (request != nullptr) {
      Bind(ask, site, *request);
      if (ask.token == 0 && !request->wait) Answer({ask.request, request->token});
    } else if (ask.token == 0) {
      to_place.push_back(std::move(ask));
    } else {
      peer_.Send(wire::AbortNotice{
          ask.txn.id,
          Cause::kLeaseLost,
          Concat("has lost ", DescribeLock(latched, site, ask.name), ", which its home lacks"),
          {ask.request}});
    }
  }

  for (const auto& [key, request] : unmatched.rest()) spare.push_back(request);
  reclaimed.aside.clear();
  reclaimed.site = site;
  reclaimed.own_membership = HostAt(latched, kThisHost).membership;
  std::set<TxnId> emptied;
  for (const Request* request : spare) {
    if (IsPrepared(latched[request->txn])) continue;
    emptied.insert(latched[request->txn].id);
    DropRequest(latched, *request);
  }
  for (const TxnId txn : emptied) EndIfIdle(latched, txn);
  return to_place;
}

}  // namespace lockgraph::cluster
