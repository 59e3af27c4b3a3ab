#pragma once

// The agent's work for one other host's transactions that have locks here.
//
// A proxy never loses a hold to an abort here, as its owner may be running. The origin is told,
// and drops the holds when it may. Only the end of the lease takes them unasked.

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
  bool Place(const GraphLatched& latched, const wire::Ask& ask, const LockSpec& lock);
  void CheckAgreement(const wire::Ask& ask) const;
  const Txn* FindProxy(const GraphLatched& latched, TxnId id);
  const Txn& MakeProxy(const GraphLatched& latched, const wire::Identity& identity);
  void SetNode(const GraphLatched& latched, const Txn& proxy, const wire::Identity& node);
  void EndIfIdle(const GraphLatched& latched, TxnId id);
  const Request* FindRequest(const GraphLatched& latched, const Placed& placed);
  wire::AbortNotice NoticeFor(const Txn& proxy, Cause cause, std::string detail);

  Peer& peer_;
  Session& session_;
  std::unordered_map<RequestId, Placed> placed_;
  std::unordered_map<TxnId, Requests> requests_;
};

}  // namespace lockgraph::cluster
