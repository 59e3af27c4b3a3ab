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

  // Tells the home of a request that is new or over, unless it is at another host's failover site.
  void Forward(const GraphLatched& latched, const table::Mirror& mirror);
  void On(const GraphLatched& latched, const wire::AskResult& answer);
  void On(const GraphLatched& latched, const wire::AbortNotice& notice);
  void On(const GraphLatched& latched, const wire::Keeping& keeping);
  // The home is about to be asked to prepare this transaction.
  void ExpectPrepare(const GraphLatched& latched, TxnId id);
  // Tells the home of those that have joined another transaction, left one, or got a second wait.
  void ReportRegrouped(const GraphLatched& latched);

  // The epoch of each failover site that the other host is now the home of. Sends a Reclaim for
  // each that is new, and forgets the requests at those that it has lost.
  using Epochs = std::map<std::string, std::int64_t, std::less<>>;
  void FollowHomes(const GraphLatched& latched, const Epochs& epochs);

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
    std::int64_t epoch = 0;
    SiteId site = kNoSite;
  };
  struct Watched {
    // Set while its prepare may be under way. A restart means that it failed.
    std::optional<std::uint32_t> preparing_at_restarts;
    bool reported_doubt = false;
  };

  wire::Ask NoteAsked(const GraphLatched& latched, const table::Mirror& mirror, std::int64_t epoch);
  void Forget(RequestId request);
  // Whether the membership under which the sites were reclaimed still runs.
  [[nodiscard]] bool IsMember() const;
  // Null once it is over, or refused.
  const Request* FindRequest(const GraphLatched& latched, RequestId id);

  Peer& peer_;
  Session& session_;
  std::unordered_map<RequestId, Forwarded> asked_;
  std::unordered_map<TxnId, Asker> askers_;
  std::map<TxnId, Watched> watched_;
  std::int64_t membership_ = 0;
  Epochs reclaimed_;
};

}  // namespace lockgraph::cluster
