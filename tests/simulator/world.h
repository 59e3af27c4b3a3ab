#pragma once

#include <cstdint>
#include <map>
#include <set>
#include <utility>
#include <vector>

#include "core/queue.h"
#include "protocol/detector.h"

namespace lockgraph::testing {

// Plain lock tables for any number of sites, and an oracle that remembers every edge they had.
class World {
 public:
  struct Txn {
    SiteId home = kNoSite;
    VictimKey key;
    // The queues that it has a request in.
    std::set<std::size_t> queues;
    std::size_t waits = 0;
  };

  World(std::size_t sites, std::size_t names_per_site, std::size_t txns);

  [[nodiscard]] SiteId sites() const { return static_cast<SiteId>(up_.size()); }
  [[nodiscard]] const std::vector<Queue>& queues() const { return queues_; }
  [[nodiscard]] TxnId txns() const { return txns_.size(); }
  Txn& txn(TxnId id) { return txns_.at(id - 1); }
  [[nodiscard]] bool IsUp(SiteId site) const { return up_[site]; }
  void SetUp(SiteId site, bool up) { up_[site] = up; }
  [[nodiscard]] std::vector<SiteId> SitesUp() const;
  [[nodiscard]] std::vector<Queue> QueuesAt(SiteId site) const;
  std::set<SiteId> SitesWhereWaiting(TxnId id);

  // From now on every request there is for one of these permits.
  void MakeSemaphore(std::size_t queue, std::int64_t permits) { permits_[queue] = permits; }
  [[nodiscard]] bool HasSemaphores() const { return !permits_.empty(); }
  [[nodiscard]] std::int64_t MostHolds(std::size_t queue) const {
    return permits_.contains(queue) ? permits_.at(queue) : INT64_MAX;
  }
  void Ask(TxnId id, std::size_t queue, Mode mode);
  // Gives up its waits, or its holds too.
  void Leave(TxnId id, std::size_t queue, bool holds_too);
  void LeaveAll(TxnId id, bool holds_too);
  void Pass(const WaitEdge& edge);
  void Reorder(SiteId site, std::size_t name, const std::vector<RequestId>& order);

  // The edges that have appeared since the last call.
  std::vector<WaitEdge> TakeNewEdges() { return std::exchange(new_edges_, {}); }
  [[nodiscard]] bool StandsNow(const protocol::Path& cycle) const;
  [[nodiscard]] bool EverStood(const protocol::Path& cycle) const;
  [[nodiscard]] bool HasCycle() const;
  // Whether there was a moment at which nothing could have ended that wait. Only with semaphores.
  [[nodiscard]] bool WasEverStuck(RequestId wait) const { return stuck_waits_.contains(wait); }

 private:
  static constexpr std::uint64_t kForEver = UINT64_MAX;
  struct Life {
    WaitEdge edge;
    std::uint64_t from = 0;
    std::uint64_t until = kForEver;
  };

  template <typename Edit>
  void Change(std::size_t index, Edit edit);
  [[nodiscard]] bool StoodAt(const protocol::Path& cycle, std::uint64_t time) const;

  std::size_t names_per_site_;
  std::vector<bool> up_;
  std::vector<Queue> queues_;
  std::vector<Txn> txns_;
  RequestId last_request_ = 0;
  std::uint64_t time_ = 0;
  std::vector<std::vector<WaitEdge>> edges_;
  std::vector<WaitEdge> new_edges_;
  // By wait.
  std::multimap<RequestId, Life> history_;
  std::map<std::size_t, std::int64_t> permits_;
  std::set<RequestId> stuck_waits_;
};

// What one site of a World may know.
class WorldView : public protocol::SiteView {
 public:
  WorldView(World& world, SiteId site) : world_(world), site_(site) {}

  std::vector<protocol::Place> WaitsOf(TxnId node) override;
  std::vector<Queue> Queues() override { return world_.QueuesAt(site_); }
  std::vector<SiteId> Onward(TxnId node, SiteId home) override;
  bool MayBlockElsewhere(TxnId node) override;
  std::vector<SiteId> SitesUp() override { return world_.SitesUp(); }

 private:
  World& world_;
  SiteId site_;
};

}  // namespace lockgraph::testing
