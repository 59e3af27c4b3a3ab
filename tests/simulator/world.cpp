#include "simulator/world.h"

#include <algorithm>

#include "graph/queues.h"

namespace lockgraph::testing {

World::World(std::size_t sites, std::size_t names_per_site, std::size_t txns)
    : names_per_site_(names_per_site),
      up_(sites, true),
      queues_(sites * names_per_site),
      txns_(txns),
      edges_(queues_.size()) {
  for (std::size_t index = 0; index < queues_.size(); ++index) {
    queues_[index].site = static_cast<SiteId>(index / names_per_site);
    queues_[index].name = std::to_string(index);
  }
  for (TxnId id = 1; id <= txns; ++id) txn(id).key.timestamp = static_cast<Timestamp>(id);
}

std::vector<SiteId> World::SitesUp() const {
  std::vector<SiteId> found;
  for (SiteId site = 0; site < sites(); ++site) {
    if (IsUp(site)) found.push_back(site);
  }
  return found;
}

std::vector<Queue> World::QueuesAt(SiteId site) const {
  std::vector<Queue> found;
  for (std::size_t name = 0; name < names_per_site_; ++name) {
    const Queue& queue = queues_[site * names_per_site_ + name];
    if (!queue.waiters.empty()) found.push_back(queue);
  }
  return found;
}

std::set<SiteId> World::SitesWhereWaiting(TxnId id) {
  std::set<SiteId> found;
  for (const std::size_t index : txn(id).queues) {
    const Queue& queue = queues_[index];
    if (std::ranges::count(queue.waiters, id, &QueueEntry::txn) != 0) found.insert(queue.site);
  }
  return found;
}

template <typename Edit>
void World::Change(std::size_t index, Edit edit) {
  Queue& queue = queues_[index];
  for (const QueueEntry& waiter : queue.waiters) --txn(waiter.txn).waits;
  edit(queue);
  Rescan(queue);
  for (const QueueEntry& waiter : queue.waiters) ++txn(waiter.txn).waits;

  if (HasSemaphores()) {
    const std::set<TxnId> stuck = StuckNodes(queues_, true);
    for (const Queue& each : queues_) {
      for (const QueueEntry& waiter : each.waiters) {
        if (stuck.contains(waiter.node)) stuck_waits_.insert(waiter.id);
      }
    }
  }

  ++time_;
  const auto before = std::exchange(edges_[index], AllEdges(queue));
  for (const WaitEdge& edge : before) {
    if (std::ranges::count(edges_[index], edge) != 0) continue;
    for (auto [life, end] = history_.equal_range(edge.wait); life != end; ++life) {
      if (life->second.edge == edge) life->second.until = std::min(life->second.until, time_);
    }
  }
  for (const WaitEdge& edge : edges_[index]) {
    if (std::ranges::count(before, edge) != 0) continue;
    history_.insert({edge.wait, {edge, time_}});
    // A soft edge that hardens closes no new cycle.
    WaitEdge soft = edge;
    soft.hard = false;
    if (std::ranges::count(before, soft) == 0) new_edges_.push_back(edge);
  }
}

void World::Ask(TxnId id, std::size_t queue, Mode mode) {
  Txn& asker = txn(id);
  if (asker.home == kNoSite) asker.home = queues_[queue].site;
  asker.key.locks = static_cast<std::uint32_t>(asker.queues.size());
  asker.queues.insert(queue);
  if (permits_.contains(queue)) mode = PermitMode(permits_[queue]);
  const QueueEntry entry = {++last_request_, id, id, mode, asker.home, asker.key};
  Change(queue, [&](Queue& changed) { Request(changed, entry); });
}

void World::Leave(TxnId id, std::size_t queue, bool holds_too) {
  Change(queue, [&](Queue& changed) {
    const auto own = [&](const QueueEntry& entry) { return entry.txn == id; };
    std::erase_if(changed.waiters, own);
    if (holds_too) std::erase_if(changed.holders, own);
  });
  if (holds_too) txn(id).queues.erase(queue);
}

void World::LeaveAll(TxnId id, bool holds_too) {
  for (const std::size_t queue : std::set(txn(id).queues)) Leave(id, queue, holds_too);
}

void World::Pass(const WaitEdge& edge) {
  for (const std::size_t index : txn(edge.waiter).queues) {
    if (std::ranges::count(queues_[index].waiters, edge.wait, &QueueEntry::id) == 0) continue;
    Change(index, [&](Queue& queue) {
      const auto passed = std::ranges::find(queue.waiters, edge.blocking, &QueueEntry::id);
      const auto passer = std::ranges::find(queue.waiters, edge.wait, &QueueEntry::id);
      std::for_each(passed, passer, [](QueueEntry& entry) { entry.passed = true; });
      std::rotate(passed, passer, passer + 1);
    });
  }
}

void World::Reorder(SiteId site, std::size_t name, const std::vector<RequestId>& order) {
  Change(site * names_per_site_ + name, [&](Queue& queue) {
    std::vector<QueueEntry> left = std::exchange(queue.waiters, {});
    for (const RequestId id : order) {
      const auto next = std::ranges::find(left, id, &QueueEntry::id);
      std::for_each(left.begin(), next, [](QueueEntry& entry) { entry.passed = true; });
      queue.waiters.push_back(*next);
      left.erase(next);
    }
  });
}

bool World::StoodAt(const protocol::Path& cycle, std::uint64_t time) const {
  return std::ranges::all_of(cycle, [&](const protocol::PathEdge& link) {
    const auto [first, end] = history_.equal_range(link.edge.wait);
    return std::any_of(first, end, [&](const auto& entry) {
      const Life& life = entry.second;
      return life.edge == link.edge && life.from <= time && time < life.until;
    });
  });
}

bool World::StandsNow(const protocol::Path& cycle) const { return StoodAt(cycle, time_); }

bool World::EverStood(const protocol::Path& cycle) const {
  return StandsNow(cycle) || std::ranges::any_of(history_, [&](const auto& entry) {
           return StoodAt(cycle, entry.second.from);
         });
}

// Lets those finish who wait for nobody, and sees whether any are left.
bool World::HasCycle() const {
  if (HasSemaphores()) return !StuckNodes(queues_, true).empty();
  std::vector<std::size_t> blockers(txns() + 1);
  std::vector<std::vector<TxnId>> waiters(txns() + 1);
  for (const auto& edges : edges_) {
    for (const WaitEdge& edge : edges) {
      ++blockers[edge.waiter];
      waiters[edge.blocker].push_back(edge.waiter);
    }
  }
  std::vector<TxnId> finished;
  for (TxnId id = 1; id <= txns(); ++id) {
    if (blockers[id] == 0) finished.push_back(id);
  }
  for (std::size_t next = 0; next < finished.size(); ++next) {
    for (const TxnId waiter : waiters[finished[next]]) {
      if (--blockers[waiter] == 0) finished.push_back(waiter);
    }
  }
  return finished.size() < txns();
}

std::vector<protocol::Place> WorldView::WaitsOf(TxnId node) {
  std::vector<protocol::Place> places;
  for (const std::size_t index : world_.txn(node).queues) {
    const Queue& queue = world_.queues()[index];
    for (std::size_t at = 0; queue.site == site_ && at < queue.waiters.size(); ++at) {
      if (queue.waiters[at].node == node) places.push_back({&queue, at});
    }
  }
  return places;
}

std::vector<SiteId> WorldView::Onward(TxnId node, SiteId home) {
  if (home != site_ && world_.IsUp(home)) return {home};
  const std::set<SiteId> sites = world_.SitesWhereWaiting(node);
  return {sites.begin(), sites.end()};
}

bool WorldView::MayBlockElsewhere(TxnId node) {
  return std::ranges::any_of(world_.txn(node).queues, [&](std::size_t index) {
    return world_.queues()[index].site != site_;
  });
}

}  // namespace lockgraph::testing
