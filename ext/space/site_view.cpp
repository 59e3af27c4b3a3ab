#include "space/site_view.h"

#include <algorithm>

#include "space/hosts.h"
#include "space/sites.h"
#include "table/queues.h"
#include "table/txns.h"

namespace lockgraph::space {

protocol::Place QueueCopies::PlaceOf(const Request& wait) {
  const Resource& resource = session_[wait.resource];
  if (!queues_.contains(&resource)) {
    const Queue& queue = queues_[&resource] = CopyQueue(session_, resource);
    for (std::size_t position = 0; position < queue.waiters.size(); ++position) {
      places_[queue.waiters[position].id] = {&queue, position};
    }
  }
  return places_.at(wait.id);
}

std::vector<Queue> QueueCopies::QueuesAt(SiteId site) {
  if (by_site_.empty()) {
    for (const Resource& each : table::Contended(session_)) by_site_[each.site].push_back(&each);
  }
  std::vector<Queue> queues;
  for (const Resource* resource : by_site_[site]) queues.push_back(CopyQueue(session_, *resource));
  return queues;
}

void QueueCopies::Drop() {
  queues_.clear();
  places_.clear();
  by_site_.clear();
}

std::vector<protocol::Place> TableView::WaitsOf(TxnId node) {
  std::vector<protocol::Place> places;
  if (const Txn* txn = table::FindTxn(session_, node)) {
    ForEachWaitOfNode(session_, *txn, [&](const Request& wait) {
      if (session_[wait.resource].site == site_) places.push_back(copies_.PlaceOf(wait));
    });
  }
  return places;
}

std::vector<SiteId> TableView::Onward(TxnId node, SiteId home) {
  const Txn* txn = IsTied(session_) ? table::FindTxn(session_, node) : nullptr;
  if (txn != nullptr && IsProxy(*txn)) {
    // Only its own host knows all the hosts where it waits.
    std::vector<SiteId> sites = SitesWhereWaiting(session_, node);
    sites.push_back(HostAt(session_, txn->host).gateway);
    return sites;
  }
  // A stopped home must not hide a cycle among the sites that are up, so the sender stands in.
  if (home != site_ && IsUp(session_, home)) return {home};
  return SitesWhereWaiting(session_, node);
}

bool TableView::MayBlockElsewhere(TxnId node) {
  const Txn* txn = table::FindTxn(session_, node);
  return txn != nullptr && txn->may_block_others;
}

std::vector<SiteId> TableView::SitesUp() {
  std::vector<SiteId> sites;
  for (SiteId site = 0; site < kMaxSites; ++site) {
    // Only the agent can wait for the answers of other hosts.
    if (IsAgent(session_) ? IsAvailable(session_, site) : IsUp(session_, site))
      sites.push_back(site);
  }
  return sites;
}

std::vector<SiteId> SitesWhereWaiting(Session& session, TxnId node) {
  std::vector<SiteId> sites;
  if (const Txn* txn = table::FindTxn(session, node)) {
    ForEachWaitOfNode(session, *txn, [&](const Request& wait) {
      const SiteId site = session[wait.resource].site;
      if (IsUp(session, site) || wait.mirror) sites.push_back(site);
    });
  }
  std::ranges::sort(sites);
  sites.erase(std::unique(sites.begin(), sites.end()), sites.end());
  return sites;
}

}  // namespace lockgraph::space
