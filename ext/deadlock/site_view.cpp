#include "deadlock/site_view.h"

#include <algorithm>

#include "hosts/hosts.h"
#include "lock/sites.h"
#include "table/queues.h"
#include "table/txns.h"

namespace lockgraph::deadlock {

protocol::Place QueueCopies::PlaceOf(const Request& wait) {
  const Resource& resource = latched_[wait.resource];
  if (!queues_.contains(&resource)) {
    const Queue& queue = queues_[&resource] = CopyQueue(latched_, resource);
    for (std::size_t position = 0; position < queue.waiters.size(); ++position) {
      places_[queue.waiters[position].id] = {&queue, position};
    }
  }
  return places_.at(wait.id);
}

std::vector<Queue> QueueCopies::QueuesAt(SiteId site) {
  if (by_site_.empty()) {
    for (const Resource& each : table::Contended(latched_)) by_site_[each.site].push_back(&each);
  }
  std::vector<Queue> queues;
  for (const Resource* resource : by_site_[site]) queues.push_back(CopyQueue(latched_, *resource));
  return queues;
}

void QueueCopies::Drop() {
  queues_.clear();
  places_.clear();
  by_site_.clear();
}

std::vector<protocol::Place> TableView::WaitsOf(TxnId node) {
  std::vector<protocol::Place> places;
  if (const Txn* txn = table::FindTxn(latched_, node)) {
    ForEachWaitOfNode(latched_, *txn, [&](const Request& wait) {
      if (latched_[wait.resource].site == site_) places.push_back(copies_.PlaceOf(wait));
    });
  }
  return places;
}

std::vector<SiteId> TableView::Onward(TxnId node, SiteId home) {
  const Txn* txn = hosts::IsTied(latched_) ? table::FindTxn(latched_, node) : nullptr;
  if (txn != nullptr && hosts::IsProxy(*txn)) {
    // Only its own host knows all the hosts where it waits.
    std::vector<SiteId> sites = SitesWhereWaiting(latched_, node);
    if (!txn->remote.sole_wait || txn->wait_count != 1)
      sites.push_back(HostAt(latched_, txn->remote.host).gateway);
    return sites;
  }
  // A stopped home must not hide a cycle among the sites that are up, so the sender stands in.
  if (home != site_ && IsUp(latched_, home)) return {home};
  return SitesWhereWaiting(latched_, node);
}

bool TableView::MayBlockElsewhere(TxnId node) {
  const Txn* txn = table::FindTxn(latched_, node);
  return txn != nullptr && txn->graph.may_block_others;
}

std::vector<SiteId> TableView::SitesUp() {
  std::vector<SiteId> sites;
  for (SiteId site = 0; site < kMaxSites; ++site) {
    // Only the agent can wait for the answers of other hosts.
    if (hosts::IsAgent(latched_) ? hosts::IsAvailable(latched_, site) : IsUp(latched_, site))
      sites.push_back(site);
  }
  return sites;
}

std::vector<SiteId> SitesWhereWaiting(const GraphLatched& latched, TxnId node) {
  std::vector<SiteId> sites;
  if (const Txn* txn = table::FindTxn(latched, node)) {
    ForEachWaitOfNode(latched, *txn, [&](const Request& wait) {
      const SiteId site = latched[wait.resource].site;
      if (IsUp(latched, site) || wait.mirror) sites.push_back(site);
    });
  }
  std::ranges::sort(sites);
  sites.erase(std::unique(sites.begin(), sites.end()), sites.end());
  return sites;
}

}  // namespace lockgraph::deadlock
