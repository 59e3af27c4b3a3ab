#pragma once

// The agent's work for this host's transactions that have locks at one other host.

#include <map>
#include <unordered_map>

#include "cluster/peer.h"
#include "lock/graph_latched.h"

namespace lockgraph::cluster {

class Origin {
 public:
  explicit Origin(Peer& peer) : peer_(peer), session_(peer.session) {}

  // Tells the home of a request that is new or over.
  void Forward(const GraphLatched& latched, const table::Mirror& mirror);
  void On(const GraphLatched& latched, const wire::AskResult& answer);
  void On(const GraphLatched& latched, const wire::AbortNotice& notice);
  void On(const GraphLatched& latched, const wire::Keeping& keeping);
  // The home is about to be asked to prepare this transaction.
  void ExpectPrepare(const GraphLatched& latched, TxnId id);
  // Tells the home of those that have joined another transaction, left one, or got a second wait.
  void ReportRegrouped(const GraphLatched& latched);

  // Tells the home of prepared transactions that have ended or fallen in doubt. No latch may be
  // held.
  void ReportFates();

 private:
  struct Asker {
    TxnId node = 0;
    std::size_t requests = 0;
    // As the home was last told.
    bool sole_wait = false;
  };
  struct Forwarded {
    table::Ref<table::Mirror> mirror;
    TxnId txn = 0;
  };
  struct Watched {
    // Set while its prepare may be under way. A restart means that it failed.
    std::optional<std::uint32_t> preparing_at_restarts;
    bool reported_doubt = false;
  };

  void Ask(const GraphLatched& latched, const table::Mirror& mirror);
  // Null once it is over, or refused.
  const Request* FindRequest(const GraphLatched& latched, RequestId id);

  Peer& peer_;
  Session& session_;
  std::unordered_map<RequestId, Forwarded> asked_;
  std::unordered_map<TxnId, Asker> askers_;
  std::map<TxnId, Watched> watched_;
};

}  // namespace lockgraph::cluster
