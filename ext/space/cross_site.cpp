#include "space/cross_site.h"

#include <deque>
#include <map>

#include "graph/resolve.h"
#include "os/failure_point.h"
#include "protocol/abridged.h"
#include "space/errands.h"
#include "space/hosts.h"
#include "space/local_cycles.h"
#include "space/mailbox.h"
#include "space/site_view.h"
#include "space/sites.h"
#include "space/verdicts.h"
#include "space/victims.h"
#include "table/blob.h"
#include "table/txns.h"

namespace lockgraph::space {
namespace {

using protocol::Detector;
using protocol::Message;

// Of the messages that went by in memory, how many are shown, and how many edges of each.
constexpr std::size_t kMessagesShown = 64;
constexpr std::size_t kEdgesShown = 16;

// While so, the detectors' state must outlast the call.
bool MessagesUnderWay(Session& session) { return session.header().mail.for_detectors.count != 0; }

bool WaitsElsewhereToo(Session& session, SiteId site) {
  const table::Header& header = session.header();
  return header.contended_at[site % kMaxSites] != header.contended_count || IsTied(session);
}

protocol::Config ConfigOf(Session& session) {
  const table::Settings& settings = session.header().settings;
  SiteId coordinator = settings.coordinator;
  if (coordinator == kNoSite) {
    coordinator = kLocalSite;
    while (coordinator + 1 < kMaxSites && !IsUp(session, coordinator)) ++coordinator;
  }
  return {settings.victim, !settings.unconfirmed, coordinator};
}

protocol::Namer NamerOf(Session& session) {
  return {[&](TxnId node) { return NameOfNode(session, node); },
          [&](SiteId site) { return std::string(SiteName(session, site)); }};
}

// All that the detectors do during one call. A death or an error loses what is in memory, and
// leaves the space unsettled, so that the next caller searches again.
class Exchange {
 public:
  Exchange(Session& session, bool may_hold)
      : session_(session),
        searches_(session.header().searches),
        config_(ConfigOf(session)),
        holds_(may_hold && session.header().settings.manual_delivery),
        copies_(session),
        states_(IsAgent(session) ? session.agent->detectors : own_states_) {}

  template <typename Body>
  void Run(Body&& body) {
    if (!MessagesUnderWay(session_) || IsAgent(session_)) {
      searches_.began_ns = os::MonotonicNs();
      searches_.messages = 0;
    }
    try {
      body();
      Drain();
      Finish();
    } catch (...) {
      session_.header().unsettled = true;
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

  void StartAsAgent(Method method, TxnId node) {
    ++searches_.epoch;
    if (method == Method::kCentralized) {
      const auto sites = TableView(session_, copies_, kLocalSite).SitesUp();
      const auto here =
          std::ranges::find_if(sites, [&](SiteId site) { return IsUp(session_, site); });
      if (here != sites.end()) Start(method, *here, 0);
    } else if (node == 0) {
      StartAllStarters(method);
    } else {
      for (const SiteId site : SitesWhereWaiting(session_, node)) Start(method, site, node);
    }
  }

  void Tick() {
    for (const auto& [site, state] : states_)
      Step(site, [](Detector& detector) { detector.Tick(); });
  }

  void StartEverywhere(Method method) {
    if (IsTied(session_)) PostLetter(session_, kThisHost, wire::Search{method});
    if (method == Method::kCentralized) return Regather();
    ++searches_.epoch;
    if (holds_) return StartAllStarters(method);
    // Rounds from nodes on no cycle would find nothing, at the square of the cost.
    for (std::size_t before = SIZE_MAX; std::exchange(before, actions_) != actions_;) {
      std::vector<Queue> queues;
      for (const SiteId site : TableView(session_, copies_, kLocalSite).SitesUp()) {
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
  struct Letter {
    // 0 for one that a site sends to itself.
    std::int64_t id = 0;
    Message message;
  };
  struct Shown {
    std::int64_t id = 0;
    protocol::Abridged abridged;
  };

  template <typename Call>
  void Step(SiteId site, Call&& call) {
    if (!IsUp(session_, site)) return;
    protocol::SiteState& state = StateOf(site);
    TableView view(session_, copies_, site);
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

  protocol::SiteState& StateOf(SiteId site) {
    const auto [state, is_new] = states_.try_emplace(site);
    if (const table::Blob saved = searches_.states.at(site); is_new && saved) {
      state->second = protocol::DecodeState(table::ReadBlob(session_, saved));
    }
    return state->second;
  }

  void Route(Message message) {
    // A probe has met a semaphore, and only the agent can gather the graphs of other hosts.
    const Method method = session_.header().settings.method;
    if (message.kind == protocol::Kind::kPoll && message.source == message.target &&
        (method == Method::kEdgeChasing || method == Method::kPathPushing) && IsTied(session_) &&
        !IsAgent(session_)) {
      PostLetter(session_, kThisHost, wire::Search{method});
    }
    std::int64_t id = 0;
    if (message.source != message.target) {
      ++searches_.messages;
      const auto encode = [&] { return Encode(message).bytes; };
      id = Send(session_, {message.kind, message.source, message.target}, encode, holds_);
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
        Letter letter = std::move(in_flight_.front());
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
    const Txn* txn = table::FindTxn(session_, node);
    if (txn == nullptr || txn->searched_in == searches_.epoch) return;
    txn->searched_in = searches_.epoch;
    if (IsProxy(*txn) || txn->mirror_count != 0 || (IsTied(session_) && !txn->followers.empty())) {
      PostLetter(session_, kThisHost, wire::Search{method, node});
    }
    for (const SiteId site : SitesWhereWaiting(session_, node)) {
      Start(method, site, node);
      if (method == Method::kCentralized) return;
    }
  }

  void StartAllStarters(Method method) {
    for (const SiteId site : TableView(session_, copies_, kLocalSite).SitesUp()) {
      Step(site, [&](Detector& detector) {
        for (const TxnId node : detector.Starters()) detector.Start(method, node, true);
      });
    }
  }

  // The round before may be waiting for a site that has stopped.
  void Regather() {
    if (!IsUp(session_, config_.coordinator)) return;
    StateOf(config_.coordinator).gathering = {};
    Start(Method::kCentralized, config_.coordinator, 0);
  }

  void Apply(const protocol::Action& action) {
    ++actions_;
    copies_.Drop();
    if (!action.pass) return AbortFirstWaiter(session_, action);
    PassFirstBlocker(session_, action);
    // Those that it passed now wait for it. Its site's own cycles cannot be left for later.
    const WaitEdge& edge = action.cycle.front().edge;
    passers_.emplace_back(action.method, edge.waiter);
    std::vector<RequestId> waits;
    if (const Txn* node = table::FindTxn(session_, edge.waiter)) {
      ForEachWaitOfNode(session_, *node, [&](const Request& wait) { waits.push_back(wait.id); });
    }
    for (const RequestId wait : waits) {
      if (ResolveThrough(session_, action.method, edge.waiter, wait)) passers_.back().second = 0;
    }
  }

  // Node 0 stands for a reordering of a whole site.
  void CheckPasser(Method method, TxnId node) {
    ++searches_.epoch;
    if (node == 0) return StartEverywhere(method);
    StartWhereWaiting(method, node);
  }

  void Show(const Letter& letter) {
    if (shown_.size() == kMessagesShown) shown_.pop_front();
    shown_.push_back({letter.id, Abridge(letter.message, kEdgesShown)});
  }

  void Finish() {
    // Most rounds find nothing, and are only counted.
    if (actions_ != 0) {
      const protocol::Namer names = NamerOf(session_);
      for (const auto& [id, abridged] : shown_) {
        const Message& message = abridged.message;
        NoteDelivered(session_, id, {message.kind, message.source, message.target},
                      BodyJson(abridged, names));
      }
    }
    if (!MessagesUnderWay(session_) || IsAgent(session_)) return;
    searches_.has_states = true;
    for (const auto& [site, state] : states_) {
      const table::Blob& saved = searches_.states.at(site);
      const std::string bytes = EncodeState(state);
      if (!table::IfRoom(session_, [&] { WriteBlob(session_, saved, bytes); })) {
        searches_.lost_some = true;
      }
    }
  }

  Session& session_;
  const table::Searches& searches_;
  const protocol::Config config_;
  const bool holds_;
  QueueCopies copies_;
  std::map<SiteId, protocol::SiteState> own_states_;
  std::map<SiteId, protocol::SiteState>& states_;
  std::deque<Letter> in_flight_;
  std::deque<Shown> shown_;
  // Nodes from which a round is due.
  std::vector<std::pair<Method, TxnId>> passers_;
  std::vector<TxnId> younger_;
  std::size_t actions_ = 0;
};

void Sweep(Session& session, Method method, bool may_hold) {
  const Resource* first = table::Contended(session).First();
  if (first == nullptr) return;
  if (!WaitsElsewhereToo(session, first->site) && !session.header().settings.manual_delivery)
    return;
  Exchange exchange(session, may_hold);
  exchange.Run([&] { exchange.StartEverywhere(method); });
}

}  // namespace

void DetectAcrossSites(Session& session, Method method, TxnId node,
                       std::span<const RequestId> waits) {
  std::vector<SiteId> sites;
  for (const RequestId id : waits) {
    const Request* wait = FindWaitOf(session, {.waiter = node, .wait = id});
    if (wait == nullptr) continue;
    const SiteId site = session[wait->resource].site;
    if ((WaitsElsewhereToo(session, site) || session.header().settings.manual_delivery) &&
        std::ranges::count(sites, site) == 0) {
      sites.push_back(site);
    }
  }
  if (sites.empty()) return;
  if (method == Method::kCentralized && IsTied(session) && !IsAgent(session) &&
      IsUp(session, ConfigOf(session).coordinator)) {
    PostLetter(session, kThisHost, wire::Search{method});
  }
  ++session.header().searches.epoch;
  Exchange exchange(session, true);
  exchange.Run([&] {
    for (const SiteId site : sites) exchange.Start(method, site, node);
  });
  WindUpSearches(session);
}

void DetectAllAcrossSites(Session& session, Method method) {
  Sweep(session, method, true);
  WindUpSearches(session);
}

void SearchAsAgent(Session& session, Method method, TxnId node) {
  Exchange exchange(session, true);
  exchange.Run([&] { exchange.StartAsAgent(method, node); });
}

void TickAsAgent(Session& session) {
  Exchange exchange(session, true);
  exchange.Run([&] { exchange.Tick(); });
}

void ReceiveDetectorMessage(Session& session, const protocol::Envelope& envelope) {
  Exchange exchange(session, true);
  exchange.Run([&] { exchange.Receive(Decode(envelope)); });
}

std::string DescribeDetectorMessage(Session& session, const protocol::Envelope& envelope) {
  return BodyJson(Decode(envelope), NamerOf(session));
}

void WindUpSearches(Session& session) {
  const table::Header& header = session.header();
  const table::Searches& searches = header.searches;
  if (MessagesUnderWay(session)) return;
  if (searches.has_states) {
    for (const table::Blob& saved : searches.states) {
      if (saved) WriteBlob(session, saved, {});
    }
    searches.has_states = false;
  }
  if (!searches.lost_some) return;
  // In memory, or the same messages might overflow again.
  const Method method = header.settings.method;
  Sweep(session, IsDetector(method) ? method : Method::kEdgeChasing, false);
  searches.lost_some = false;
}

}  // namespace lockgraph::space
