#pragma once

// The agent's work for one other host's transactions that have locks here.
//
// A proxy never loses a hold to an abort here, as its owner may be running. The origin is told,
// and drops the holds when it may. Only the end of the lease takes them unasked.

#include <map>
#include <set>
#include <unordered_map>

#include "cluster/peer.h"

namespace lockgraph::cluster {

class Home {
 public:
  explicit Home(Peer& peer) : peer_(peer), session_(peer.session) {}

  // No latch may be held in these.
  void On(const wire::Ask& ask);
  void On(const wire::Fate& fate);
  void Prepare(TxnId id, std::string_view note);

  // These need the graph latch.
  void On(const wire::Drop& drop);
  void On(const wire::Regroup& regroup);
  // Tells the origin of the proxy's grants, refusals and abort.
  void ReportNews(const Txn& proxy);
  // A wounded connection keeps its holds, and may since have begun to wait at another host.
  void RepeatWound(const Txn& proxy);
  // For a new channel: asks after the prepared transactions of earlier ones.
  void ReportKept();

 private:
  struct Placed {
    TxnId txn = 0;
    SiteId site = kNoSite;
    std::string name;
    Mode mode = Mode::kX;
    Scope scope = Scope::kConnection;
    // Its number here, which tells one transaction's permits apart.
    RequestId id = 0;
  };
  // By the origin's numbers.
  struct Requests {
    std::set<RequestId> held;
    // With the number that each has here.
    std::map<RequestId, RequestId> waiting;
  };

  // Returns false where tokens must be reserved first.
  bool Place(const wire::Ask& ask, const space::LockSpec& lock);
  void CheckAgreement(const wire::Ask& ask) const;
  const Txn* FindProxy(TxnId id);
  const Txn& MakeProxy(const wire::Identity& identity);
  void SetNode(const Txn& proxy, const wire::Identity& node);
  void EndIfIdle(TxnId id);
  const Request* FindRequest(const Placed& placed);
  wire::Verdict VerdictOn(const Txn& proxy, Cause cause, std::string detail);

  Peer& peer_;
  Session& session_;
  std::unordered_map<RequestId, Placed> placed_;
  std::unordered_map<TxnId, Requests> requests_;
};

}  // namespace lockgraph::cluster
