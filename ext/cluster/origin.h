#pragma once

// The agent's work for this host's transactions that have locks at one other host.

#include <map>
#include <unordered_map>

#include "cluster/peer.h"

namespace lockgraph::cluster {

class Origin {
 public:
  explicit Origin(Peer& peer) : peer_(peer), session_(peer.session) {}

  // These need the graph latch.

  // Tells the home of a request that is new or over.
  void Forward(const table::Mirror& mirror);
  void On(const wire::Answer& answer);
  void On(const wire::Verdict& verdict);
  void On(const wire::Keeping& keeping);
  // The home is about to be asked to prepare this transaction.
  void ExpectPrepare(TxnId id);
  // Tells the home of those that have joined another transaction, or left one.
  void ReportRegrouped();

  // Tells the home of prepared transactions that have ended or fallen in doubt. No latch may be
  // held.
  void ReportFates();

 private:
  struct Asker {
    TxnId node = 0;
    std::size_t requests = 0;
  };
  struct Asked {
    table::Ref<table::Mirror> mirror;
    TxnId txn = 0;
  };
  struct Watched {
    // Set while its prepare may be under way. A restart means that it failed.
    std::optional<std::uint32_t> preparing_at_restarts;
    bool told_of_doubt = false;
  };

  void Ask(const table::Mirror& mirror);
  // Null once it is over, or refused.
  const Request* FindRequest(RequestId id);

  Peer& peer_;
  Session& session_;
  std::unordered_map<RequestId, Asked> asked_;
  std::unordered_map<TxnId, Asker> askers_;
  std::map<TxnId, Watched> watched_;
};

}  // namespace lockgraph::cluster
