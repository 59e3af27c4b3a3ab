#pragma once

// The agent's work for one other host's transactions that have locks here.
//
// A proxy never loses a hold to an abort here, as its owner may be running. The origin is told,
// and drops the holds when it may. Only the end of the lease takes them unasked.

#include <functional>
#include <map>
#include <set>
#include <unordered_map>

#include "cluster/peer.h"
#include "lock/graph_latched.h"

namespace lockgraph::cluster {

class Home {
 public:
  explicit Home(Peer& peer) : peer_(peer), session_(peer.session) {}

  void On(const wire::Ask& ask);
  void On(const wire::Fate& fate);
  void Prepare(TxnId id, std::string_view note);

  void On(const GraphLatched& latched, const wire::Drop& drop);
  void On(const GraphLatched& latched, const wire::Regroup& regroup);
  // Tells the origin of the proxy's grants, refusals and abort.
  void ReportNews(const GraphLatched& latched, const Txn& proxy);
  // A wounded connection keeps its holds, and may since have begun to wait at another host.
  void RepeatWound(const GraphLatched& latched, const Txn& proxy);
  // For a new channel: asks after the prepared transactions of earlier ones.
  void ReportKept(const GraphLatched& latched);

  // The rest is for failover sites, and in reclaims.cpp. A Reclaim is kept aside, with the Asks and
  // Drops that follow it, until the site is ready for it.
  void On(const wire::Reclaim& reclaim);
  [[nodiscard]] bool HasReclaimAside(const std::string& site, std::int64_t epoch,
                                     std::int64_t membership) const;
  // Makes the host's requests at the site agree with it, and returns the waits that are still to be
  // placed, with On(). Only a site that is not served yet takes a hold that it does not have.
  std::vector<wire::Ask> TakeUpReclaim(const GraphLatched& latched, SiteId site);
  // Forgets those of earlier epochs, and of memberships that have ended.
  void ForgetOldReclaims(const std::function<std::int64_t(const std::string& site)>& epoch_of);

 private:
  struct Placed {
    TxnId txn = 0;
    SiteId site = kNoSite;
    std::string name;
    Mode mode = Mode::kX;
    Scope scope = Scope::kConnection;
    // Its number here, which tells one transaction's permits apart.
    RequestId id = 0;
    // 0 but at a failover site.
    std::int64_t epoch = 0;
  };
  struct Reclaimed {
    std::int64_t epoch = 0;
    std::int64_t membership = 0;
    std::map<RequestId, wire::Ask> aside;
    // Once it has been taken up: where, and under which membership of this host.
    SiteId site = kNoSite;
    std::int64_t own_membership = 0;
  };
  // By the origin's numbers.
  struct Requests {
    std::set<RequestId> held;
    // With the number that each has here.
    std::map<RequestId, RequestId> waiting;
  };

  // Returns false where tokens must be reserved first.
  bool Place(const GraphLatched& latched, const wire::Ask& ask, const LockSpec& lock);
  void CheckAgreement(const wire::Ask& ask) const;
  const Txn* FindProxy(const GraphLatched& latched, TxnId id);
  const Txn& MakeProxy(const GraphLatched& latched, const wire::Identity& identity);
  void SetNode(const GraphLatched& latched, const Txn& proxy, const wire::Identity& node);
  void EndIfIdle(const GraphLatched& latched, TxnId id);
  const Request* FindRequest(const GraphLatched& latched, const Placed& placed);
  wire::AbortNotice NoticeFor(const Txn& proxy, Cause cause, std::string detail);
  void Answer(wire::AskResult answer);

  [[nodiscard]] bool IsInForce(const Reclaimed& reclaimed) const;
  [[nodiscard]] bool IsInForce(const Placed& placed) const;
  // Says whether an Ask at a failover site is not to be placed now.
  bool SetAside(const wire::Ask& ask);
  void ForgetPlacedAt(SiteId site);
  void Bind(const wire::Ask& ask, SiteId site, const Request& request);

  Peer& peer_;
  Session& session_;
  std::unordered_map<RequestId, Placed> placed_;
  std::unordered_map<TxnId, Requests> requests_;
  std::map<std::string, Reclaimed, std::less<>> reclaims_;
};

}  // namespace lockgraph::cluster
