#include "deadlock/cross_site.h"

#include <deque>
#include <map>

#include "deadlock/actions.h"
#include "deadlock/agent_memory.h"
#include "deadlock/local_cycles.h"
#include "deadlock/site_view.h"
#include "deadlock/victims.h"
#include "graph/resolve.h"
#include "hosts/hosts.h"
#include "hosts/outbox.h"
#include "lock/sites.h"
#include "messaging/mailbox.h"
#include "os/failure_point.h"
#include "protocol/abridged.h"
#include "table/blob.h"
#include "table/txns.h"

namespace lockgraph::deadlock {
namespace {

using protocol::Detector;
using protocol::Message;

// Of the messages that went by in memory, how many are shown, and how many edges of each.
constexpr std::size_t kMessagesShown = 64;
constexpr std::size_t kEdgesShown = 16;
// A search goes from host to host one step at a time, and carries its path. Past this many steps
// it is cheaper to gather every graph, which also serves all the other searches of that length.
constexpr std::uint32_t kMostHops = 12;

// While so, the detectors' state must outlast the call.
bool MessagesUnderWay(const GraphLatched& latched) {
  return latched.header().mail.for_detectors.count != 0;
}

bool WaitsElsewhereToo(const GraphLatched& latched, SiteId site) {
  const table::Header& header = latched.header();
  return header.contended_at[site % kMaxSites] != header.contended_count || hosts::IsTied(latched);
}

protocol::Config ConfigOf(const GraphLatched& latched) {
  const table::Settings& settings = latched.header().settings;
  SiteId coordinator = settings.coordinator;
  if (coordinator == kNoSite) {
    coordinator = kLocalSite;
    while (coordinator + 1 < kMaxSites && !IsUp(latched, coordinator)) ++coordinator;
  }
  return {settings.victim, !settings.unconfirmed, coordinator};
}

protocol::Namer NamerOf(const GraphLatched& latched) {
  return {[&](TxnId node) { return NameOfNode(latched, node); },
          [&](SiteId site) { return std::string(SiteName(latched, site)); }};
}

// All that the detectors do during one call. A death or an error loses what is in memory, and
// leaves the space unsettled, so that the next caller searches again.
class Exchange {
 public:
  Exchange(const GraphLatched& latched, bool may_hold)
      : latched_(latched),
        searches_(latched.header().searches),
        config_(ConfigOf(latched)),
        holds_(may_hold && latched.header().settings.manual_delivery),
        copies_(latched),
        states_(hosts::IsAgent(latched) ? MemoryOf(latched).detectors : own_states_) {}

  template <typename Body>
  void Run(Body&& body, std::int64_t began_ns = os::MonotonicNs()) {
    if (!MessagesUnderWay(latched_) || hosts::IsAgent(latched_)) {
      searches_.began_ns = began_ns;
      searches_.messages = 0;
    }
    try {
      body();
      Drain();
      Finish();
    } catch (...) {
      latched_.header().unsettled = true;
      throw;
    }
  }

  void Start(Method method, SiteId site, TxnId node) {
    Step(site, [&](Detector& detector) { detector.Start(method, node); });
  }

  void Receive(Message message) {
    const SiteId site = message.target;
    Step(site, [&](Detector& detector) { detector.Receive(std::move(message)); });
  }

  bool StartAsAgent(const wire::Search& search, bool begun_here) {
    ++searches_.epoch;
    hops_ = search.hops;
    if (search.method == Method::kCentralized || HasGoneFar() || (search.node == 0 && !holds_)) {
      Gather(search.method);
      return false;
    }
    if (search.node == 0) StartAllStarters(search.method);
    if (begun_here) return true;
    for (const SiteId site : SitesWhereWaiting(latched_, search.node)) {
      Start(search.method, site, search.node);
    }
    return true;
  }

  void ReceiveStored(Message message) {
    const auto* trail = std::get_if<protocol::Trail>(&message.body);
    if (trail != nullptr) hops_ = trail->hops;
    if (!HasGoneFar()) return Receive(std::move(message));
    Gather(message.kind == protocol::Kind::kProbe ? Method::kEdgeChasing : Method::kPathPushing);
  }

  void Tick() {
    for (const auto& [site, state] : states_)
      Step(site, [](Detector& detector) { detector.Tick(); });
  }

  void StartEverywhere(Method method) {
    if (hosts::IsTied(latched_)) hosts::PostLetter(latched_, kThisHost, wire::Search{method});
    if (method == Method::kCentralized) return Regather();
    ++searches_.epoch;
    if (holds_) return StartAllStarters(method);
    // Rounds from nodes on no cycle would find nothing, at the square of the cost.
    for (std::size_t before = SIZE_MAX; std::exchange(before, actions_) != actions_;) {
      std::vector<Queue> queues;
      for (const SiteId site : TableView(latched_, copies_, kLocalSite).SitesUp()) {
        std::ranges::move(copies_.QueuesAt(site), std::back_inserter(queues));
      }
      for (const auto& cycle : graph::FindCycles(queues).one_per_group) {
        ++searches_.epoch;
        StartWhereWaiting(method, cycle.front().waiter);
        Drain();
      }
    }
  }

 private:
  struct InFlight {
    // 0 for one that a site sends to itself.
    std::int64_t id = 0;
    Message message;
  };
  struct Shown {
    std::int64_t id = 0;
    protocol::Abridged abridged;
  };

  // Held messages are there to be watched, so they go all the way.
  [[nodiscard]] bool HasGoneFar() const {
    return hops_ > kMostHops && hosts::IsAgent(latched_) && !holds_;
  }

  void Gather(Method method) {
    SiteId site = kLocalSite;
    while (site < kMaxSites && !IsUp(latched_, site)) ++site;
    if (method == Method::kCentralized) return Start(method, site, 0);
    Step(site, [&](Detector& detector) { detector.Gather(method); });
  }

  template <typename Call>
  void Step(SiteId site, Call&& call) {
    if (!IsUp(latched_, site)) return;
    protocol::DetectorState& state = StateOf(site);
    TableView view(latched_, copies_, site);
    protocol::Output out;
    Detector detector(site, state, view, config_, out);
    state.last_serial = searches_.last_round;
    call(detector);
    searches_.last_round = state.last_serial;
    os::FailurePoint("detector.stepped");
    for (const protocol::Action& action : out.actions) Apply(action);
    for (Message& message : out.messages) Route(std::move(message));
    for (const TxnId node : out.younger) younger_.push_back(node);
  }

  protocol::DetectorState& StateOf(SiteId site) {
    const auto [state, is_new] = states_.try_emplace(site);
    if (const table::Blob saved = searches_.states.at(site); is_new && saved) {
      state->second = protocol::DecodeState(table::ReadBlob(latched_, saved));
    }
    return state->second;
  }

  void Route(Message message) {
    // A probe has met a semaphore, and only the agent can gather the graphs of other hosts.
    const Method method = latched_.header().settings.method;
    if (message.kind == protocol::Kind::kPoll && message.source == message.target &&
        (method == Method::kEdgeChasing || method == Method::kPathPushing) &&
        hosts::IsTied(latched_) && !hosts::IsAgent(latched_)) {
      hosts::PostLetter(latched_, kThisHost, wire::Search{method});
    }
    if (auto* trail = std::get_if<protocol::Trail>(&message.body)) trail->hops = hops_;
    std::int64_t id = 0;
    if (message.source != message.target) {
      ++searches_.messages;
      const auto encode = [&] { return Encode(message).bytes; };
      id =
          messaging::Send(latched_, {message.kind, message.source, message.target}, encode, holds_);
      if (id == 0) return;
    }
    // A suspect goes round before anything else moves, so no other abort can make it a phantom.
    if (std::holds_alternative<protocol::Suspect>(message.body)) {
      in_flight_.push_front({id, std::move(message)});
    } else {
      in_flight_.push_back({id, std::move(message)});
    }
  }

  void Drain() {
    for (;;) {
      if (!in_flight_.empty()) {
        InFlight letter = std::move(in_flight_.front());
        in_flight_.pop_front();
        if (letter.id != 0) Show(letter);
        Receive(std::move(letter.message));
      } else if (!passers_.empty()) {
        const auto [method, node] = passers_.back();
        passers_.pop_back();
        CheckPasser(method, node);
      } else if (!younger_.empty()) {
        const TxnId node = younger_.back();
        younger_.pop_back();
        StartWhereWaiting(Method::kPathPushing, node);
      } else {
        return;
      }
    }
  }

  // Once an epoch, or paths that meet again would double the rounds each time.
  void StartWhereWaiting(Method method, TxnId node) {
    const Txn* txn = table::FindTxn(latched_, node);
    if (txn == nullptr || txn->graph.searched_in == searches_.epoch) return;
    txn->graph.searched_in = searches_.epoch;
    if (hosts::IsProxy(*txn) || txn->remote.mirror_count != 0 ||
        (hosts::IsTied(latched_) && !txn->graph.followers.empty())) {
      hosts::PostLetter(latched_, kThisHost, wire::Search{method, node, hops_});
    }
    for (const SiteId site : SitesWhereWaiting(latched_, node)) {
      Start(method, site, node);
      if (method == Method::kCentralized) return;
    }
  }

  void StartAllStarters(Method method) {
    for (const SiteId site : TableView(latched_, copies_, kLocalSite).SitesUp()) {
      Step(site, [&](Detector& detector) {
        for (const TxnId node : detector.Starters()) detector.Start(method, node, true);
      });
    }
  }

  // The round before may be waiting for a site that has stopped.
  void Regather() {
    if (!IsUp(latched_, config_.coordinator)) return;
    StateOf(config_.coordinator).gathering = {};
    Start(Method::kCentralized, config_.coordinator, 0);
  }

  void Apply(const protocol::Action& action) {
    ++actions_;
    copies_.Drop();
    if (!action.pass) return AbortFirstWaiter(latched_, action);
    PassFirstBlocker(latched_, action);
    // Those that it passed now wait for it. Its site's own cycles cannot be left for later.
    const WaitEdge& edge = action.cycle.front().edge;
    passers_.emplace_back(action.method, edge.waiter);
    std::vector<RequestId> waits;
    if (const Txn* node = table::FindTxn(latched_, edge.waiter)) {
      ForEachWaitOfNode(latched_, *node, [&](const Request& wait) { waits.push_back(wait.id); });
    }
    for (const RequestId wait : waits) {
      if (ResolveThrough(latched_, action.method, edge.waiter, wait)) passers_.back().second = 0;
    }
  }

  // Node 0 stands for a reordering of a whole site.
  void CheckPasser(Method method, TxnId node) {
    ++searches_.epoch;
    if (node == 0) return StartEverywhere(method);
    StartWhereWaiting(method, node);
  }

  void Show(const InFlight& letter) {
    if (shown_.size() == kMessagesShown) shown_.pop_front();
    shown_.push_back({letter.id, Abridge(letter.message, kEdgesShown)});
  }

  void Finish() {
    // Most rounds find nothing, and are only counted.
    if (actions_ != 0) {
      const protocol::Namer names = NamerOf(latched_);
      for (const auto& [id, abridged] : shown_) {
        const Message& message = abridged.message;
        messaging::NoteDelivered(latched_, id, {message.kind, message.source, message.target},
                                 BodyJson(abridged, names));
      }
    }
    if (!MessagesUnderWay(latched_) || hosts::IsAgent(latched_)) return;
    searches_.has_states = true;
    for (const auto& [site, state] : states_) {
      const table::Blob& saved = searches_.states.at(site);
      const std::string bytes = EncodeState(state);
      if (!table::IfRoom(latched_, [&] { WriteBlob(latched_, saved, bytes); })) {
        searches_.lost_some = true;
      }
    }
  }

  const GraphLatched& latched_;
  const table::DetectorMemory& searches_;
  const protocol::Config config_;
  const bool holds_;
  QueueCopies copies_;
  std::map<SiteId, protocol::DetectorState> own_states_;
  std::map<SiteId, protocol::DetectorState>& states_;
  std::deque<InFlight> in_flight_;
  std::deque<Shown> shown_;
  // Nodes from which a round is due.
  std::vector<std::pair<Method, TxnId>> passers_;
  std::vector<TxnId> younger_;
  std::size_t actions_ = 0;
  std::uint32_t hops_ = 0;
};

void Sweep(const GraphLatched& latched, Method method, bool may_hold,
           std::int64_t began_ns = os::MonotonicNs()) {
  const Resource* first = table::Contended(latched).First();
  if (first == nullptr) return;
  if (!WaitsElsewhereToo(latched, first->site) && !latched.header().settings.manual_delivery)
    return;
  Exchange exchange(latched, may_hold);
  exchange.Run([&] { exchange.StartEverywhere(method); }, began_ns);
}

}  // namespace

void DetectAcrossSites(const GraphLatched& latched, Method method, TxnId node,
                       std::span<const RequestId> waits) {
  std::vector<SiteId> sites;
  for (const RequestId id : waits) {
    const Request* wait = FindWaitOf(latched, {.waiter = node, .wait = id});
    if (wait == nullptr) continue;
    const SiteId site = latched[wait->resource].site;
    if ((WaitsElsewhereToo(latched, site) || latched.header().settings.manual_delivery) &&
        std::ranges::count(sites, site) == 0) {
      sites.push_back(site);
    }
  }
  if (sites.empty()) return;
  const table::Header& header = latched.header();
  if (method == Method::kCentralized && header.settings.collect_ms != 0 &&
      !header.settings.manual_delivery) {
    if (header.searches.uncollected_ns == 0) header.searches.uncollected_ns = os::MonotonicNs();
    return CollectIfDue(latched);
  }
  if (method == Method::kCentralized && hosts::IsTied(latched) && !hosts::IsAgent(latched) &&
      IsUp(latched, ConfigOf(latched).coordinator)) {
    hosts::PostLetter(latched, kThisHost, wire::Search{method});
  }
  ++latched.header().searches.epoch;
  Exchange exchange(latched, true);
  exchange.Run([&] {
    for (const SiteId site : sites) exchange.Start(method, site, node);
  });
  WindUpSearches(latched);
}

void DetectAllAcrossSites(const GraphLatched& latched, Method method) {
  Sweep(latched, method, true);
  WindUpSearches(latched);
}

void CollectIfDue(const GraphLatched& latched) {
  const table::Header& header = latched.header();
  const std::int64_t since_ns = header.searches.uncollected_ns;
  if (since_ns == 0) return;
  if (os::MonotonicNs() - since_ns < header.settings.collect_ms * os::kMillisecondNs) return;
  header.searches.uncollected_ns = 0;
  if (header.settings.method != Method::kCentralized || header.settings.manual_detect) return;
  Sweep(latched, Method::kCentralized, true, since_ns);
  WindUpSearches(latched);
}

bool SearchAsAgent(const GraphLatched& latched, const wire::Search& search, bool begun_here) {
  Exchange exchange(latched, true);
  bool goes_on = false;
  exchange.Run([&] { goes_on = exchange.StartAsAgent(search, begun_here); });
  return goes_on;
}

void TickAsAgent(const GraphLatched& latched) {
  Exchange exchange(latched, true);
  exchange.Run([&] { exchange.Tick(); });
}

void ReceiveDetectorMessage(const GraphLatched& latched, const protocol::Envelope& envelope) {
  Exchange exchange(latched, true);
  exchange.Run([&] { exchange.ReceiveStored(Decode(envelope)); });
}

std::string DescribeDetectorMessage(const GraphLatched& latched,
                                    const protocol::Envelope& envelope) {
  const Message message = Decode(envelope);
  if (!hosts::IsAgent(latched)) return BodyJson(message, NamerOf(latched));
  return BodyJson(Abridge(message, kEdgesShown), NamerOf(latched));
}

void WindUpSearches(const GraphLatched& latched) {
  const table::Header& header = latched.header();
  const table::DetectorMemory& searches = header.searches;
  if (MessagesUnderWay(latched)) return;
  if (searches.has_states) {
    for (const table::Blob& saved : searches.states) {
      if (saved) WriteBlob(latched, saved, {});
    }
    searches.has_states = false;
  }
  if (!searches.lost_some) return;
  // In memory, or the same messages might overflow again.
  const Method method = header.settings.method;
  Sweep(latched, IsDetector(method) ? method : Method::kEdgeChasing, false);
  searches.lost_some = false;
}

}  // namespace lockgraph::deadlock
