#pragma once

// The lock table as one site's detector sees it.

#include <map>
#include <unordered_map>
#include <vector>

#include "lock/graph_latched.h"
#include "protocol/detector.h"

namespace lockgraph::deadlock {

// Copies each queue when it is first asked for. Drop it whenever the table changes.
class QueueCopies {
 public:
  explicit QueueCopies(const GraphLatched& latched) : latched_(latched) {}

  protocol::Place PlaceOf(const Request& wait);
  std::vector<Queue> QueuesAt(SiteId site);
  void Drop();

 private:
  const GraphLatched& latched_;
  std::unordered_map<const Resource*, Queue> queues_;
  std::unordered_map<RequestId, protocol::Place> places_;
  std::map<SiteId, std::vector<const Resource*>> by_site_;
};

class TableView : public protocol::SiteView {
 public:
  TableView(const GraphLatched& latched, QueueCopies& copies, SiteId site)
      : latched_(latched), copies_(copies), site_(site) {}

  std::vector<protocol::Place> WaitsOf(TxnId node) override;
  std::vector<Queue> Queues() override { return copies_.QueuesAt(site_); }
  std::vector<SiteId> Onward(TxnId node, SiteId home) override;
  bool MayBlockElsewhere(TxnId node) override;
  std::vector<SiteId> SitesUp() override;

 private:
  const GraphLatched& latched_;
  QueueCopies& copies_;
  SiteId site_;
};

// What a node's home knows: the sites where it waits that are up or on other hosts, in order.
std::vector<SiteId> SitesWhereWaiting(const GraphLatched& latched, TxnId node);

}  // namespace lockgraph::deadlock
