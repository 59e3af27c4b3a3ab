#pragma once

// The three distributed detectors, as one state machine for each site. docs/deadlocks.md gives the
// protocols and why they are right.
//
// A site's own cycles must be resolved before it takes part. Messages may then be delayed,
// reordered or repeated. Where they can be lost, call Tick() and Start() the Starters() now and
// then.

#include <cstddef>
#include <cstdint>
#include <map>
#include <set>
#include <unordered_set>
#include <vector>

#include "protocol/message.h"

namespace lockgraph::protocol {

// A waiting request in its queue.
struct Place {
  const Queue* queue = nullptr;
  std::size_t position = 0;

  [[nodiscard]] const QueueEntry& wait() const { return queue->waiters[position]; }
};

// All that a site knows. Its answers stay valid until the Detector's call returns.
class SiteView {
 public:
  virtual ~SiteView() = default;

  virtual std::vector<Place> WaitsOf(TxnId node) = 0;
  // Copies of the queues here that have waiters.
  virtual std::vector<Queue> Queues() = 0;
  // Where a search for the node goes on: from its home, the sites where it waits, and from
  // elsewhere its home. Any answer will do that leads to all of its waits at sites that are up.
  virtual std::vector<SiteId> Onward(TxnId node, SiteId home) = 0;
  // False only where nobody waits for the node at another site.
  virtual bool MayBlockElsewhere(TxnId node) = 0;
  virtual std::vector<SiteId> SitesUp() = 0;
};

struct Config {
  VictimPolicy victim = VictimPolicy::kYoungest;
  bool confirm = true;
  SiteId coordinator = kLocalSite;
};

// Abort the wait of the cycle's first link, or move it just ahead of the request that blocks it.
// That wait is at the acting site and still waits.
struct Action {
  bool pass = false;
  Method method = Method::kEdgeChasing;
  Path cycle;
  std::vector<PathEdge> knot;
};

// Apply the actions before delivering the messages.
struct Output {
  std::vector<Action> actions;
  std::vector<Message> messages;
  // Where a pushed path stopped, because these nodes are younger than its initiator.
  std::vector<TxnId> younger;
};

// What a site remembers of one round of probes or paths.
struct Visit {
  std::unordered_set<TxnId> nodes;
  // At the round's origin: a probe has come back, and a later round has taken over.
  bool returned = false;
  bool retried = false;
  // Nothing has come since the last tick.
  bool idle = false;
};

// The round of the coordinator, or of a site that has found a cycle through a semaphore. It is over
// when no site is awaited.
struct Gathering {
  RoundId round;
  std::set<SiteId> awaited;
  std::map<SiteId, std::vector<Queue>> reports;
  // Something changed that the reports already in may not show.
  bool again = false;
  Method method = Method::kCentralized;
};

// Past this many, a site forgets its oldest round, which can only cost repeated messages.
constexpr std::size_t kMaxVisits = 1024;

// All sites may be reset together when no message is under way. One that loses its state alone must
// go on from a higher serial, or others will take its new rounds for old ones.
struct DetectorState {
  std::uint64_t last_serial = 0;
  std::map<RoundId, Visit> visits;
  Gathering gathering;
};

// Made for one step; all that lasts is in the DetectorState.
class Detector {
 public:
  Detector(SiteId site, DetectorState& state, SiteView& view, const Config& config, Output& out)
      : site_(site), state_(state), view_(view), config_(config), out_(out) {}

  // Begins a round from the node's waits here. To be sure of the cycles through a new edge:
  // - edge chasing: start one of its two nodes at each site where that node waits;
  // - centralized: start once, at any site and with any node;
  // - path pushing: as edge chasing, and likewise start each node that comes out as `younger`.
  // With `with_all`, the Starters() of every site are being started, so none comes out.
  void Start(Method method, TxnId node, bool with_all = false);
  // The nodes at which a cycle can enter this site, youngest first. Starting those of every site
  // finds every cycle, by any method.
  std::vector<TxnId> Starters();
  // Gathers every site's graph here and searches that, which finds every cycle in one round.
  void Gather(Method method) { BeginGathering(method); }
  void Receive(Message message);
  // Forgets old rounds, and asks again for reports that have not come.
  void Tick();

 private:
  // chasing.cpp
  void OnTrail(Method method, SiteId source, Trail trail);
  void Follow(Method method, SiteId source, TxnId node, Trail trail);
  void Close(Method method, Trail trail);
  Visit& VisitOf(RoundId round);

  // centralized.cpp
  void OnReport(SiteId source, Report report);
  void BeginGathering(Method method, SiteId reported = kNoSite);
  void PollAgain();
  void SearchIfGathered();

  // confirmation.cpp
  void Accuse(Path cycle, const Retry& retry, bool branched, std::vector<PathEdge> knot = {});
  void SendOn(Suspect suspect);
  void OnSuspect(Suspect suspect);

  void OnRetry(const Retry& retry);
  RoundId NewRound() { return {++state_.last_serial, site_}; }
  template <typename Body>
  void Send(Kind kind, SiteId target, Body body) {
    out_.messages.push_back({kind, site_, target, std::move(body)});
  }

  SiteId site_;
  DetectorState& state_;
  SiteView& view_;
  const Config& config_;
  Output& out_;
};

PathEdge LinkOf(const Place& place, const QueueEntry& blocker, bool hard);

// Whether the link's site, seen through `view`, still has that very edge.
bool Stands(SiteView& view, const PathEdge& link);

}  // namespace lockgraph::protocol
