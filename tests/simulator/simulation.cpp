#include "simulator/simulation.h"

#include <algorithm>
#include <stdexcept>

#include "graph/resolve.h"
#include "protocol/codec.h"

namespace lockgraph::testing {
namespace {

using protocol::Detector;
using protocol::Kind;

void Insist(bool condition, const char* complaint) {
  if (!condition) throw std::logic_error(complaint);
}

}  // namespace

template <typename Call>
void Simulation::Step(SiteId site, Call call) {
  if (!world_.IsUp(site)) return;
  WorldView view(world_, site);
  protocol::Output out;
  Detector detector(site, states_[site], view, config, out);
  call(detector);
  if (through_bytes) states_[site] = protocol::DecodeState(EncodeState(states_[site]));
  for (const protocol::Action& action : out.actions) Apply(action);
  for (protocol::Message& message : out.messages) {
    Count(message);
    network.push_back(through_bytes ? Decode(Encode(message)) : std::move(message));
  }
  for (const TxnId node : out.younger) {
    for (const SiteId waits_at : world_.SitesWhereWaiting(node)) Start(waits_at, node);
  }
}

void Simulation::Count(const protocol::Message& message) {
  if (message.source == message.target) return;
  ++sent_[Index(message.kind)];
  if (message.kind > Kind::kProbe) return;
  ++received_[message.target];
  if (const auto* trail = std::get_if<protocol::Trail>(&message.body)) {
    entries_sent += trail->path.size();
  } else if (const auto* report = std::get_if<protocol::Report>(&message.body)) {
    for (const Queue& queue : report->queues) entries_sent += queue.waiters.size();
  }
}

void Simulation::Apply(const protocol::Action& action) {
  const protocol::PathEdge& first = action.cycle.front();
  TxnId at = action.cycle.back().edge.blocker;
  for (const protocol::PathEdge& link : action.cycle) {
    Insist(std::exchange(at, link.edge.blocker) == link.edge.waiter, "not a cycle");
    if (action.pass) continue;
    Insist(link.edge.hard || link.passed, "a victim, though a move was left");
    Insist(!IsFavoured(config.victim, first.key, link.key), "not the policy's victim");
  }
  protocol::Path whole = action.cycle;
  whole.insert(whole.end(), action.knot.begin(), action.knot.end());
  Insist(!config.confirm || world_.EverStood(whole), "a cycle that never existed");
  Insist(!config.confirm || !world_.HasSemaphores() || world_.WasEverStuck(first.edge.wait),
         "a cycle that a holder could always have ended");
  if (action.pass) {
    Insist(!first.edge.hard && !first.passed, "a move against the rules");
    ++passes;
    return world_.Pass(first.edge);
  }
  if (!world_.StandsNow(whole)) ++phantoms;
  victims.push_back(first.edge.waiter);
  world_.LeaveAll(first.edge.waiter, !victims_keep_holds);
}

void Simulation::ResolveWithin(SiteId site) {
  const std::size_t names = world_.queues().size() / world_.sites();
  const auto queues = std::span(world_.queues()).subspan(site * names, names);
  // A victim's leaving grants at once here, which can harden a soft cycle.
  for (bool again = true; std::exchange(again, false);) {
    for (const graph::Victim& victim : graph::ChooseVictims(queues, config.victim)) {
      Insist(!world_.HasSemaphores() || world_.WasEverStuck(victim.cycle.front().wait),
             "a victim that a holder could have freed");
      world_.LeaveAll(victim.node, !victims_keep_holds);
      again = true;
    }
  }
  for (const graph::NewOrder& order : graph::Reorder(queues)) {
    world_.Reorder(site, order.queue, order.waiters);
  }
}

void Simulation::React() {
  std::set<std::pair<SiteId, TxnId>> starts;
  for (auto edges = world_.TakeNewEdges(); !edges.empty(); edges = world_.TakeNewEdges()) {
    std::set<SiteId> sites;
    for (const WaitEdge& edge : edges) {
      sites.insert(edge.site);
      starts.emplace(edge.site, edge.waiter);
    }
    for (const SiteId site : sites) ResolveWithin(site);
  }
  if (starts.empty()) return;
  for (const auto& [site, node] : starts) Start(site, node);
}

void Simulation::Start(SiteId site, TxnId node) {
  Step(site, [&](Detector& detector) { detector.Start(method_, node); });
}

void Simulation::StartAll() {
  bool started = false;
  for (SiteId site = 0; site < world_.sites(); ++site) {
    Step(site, [&](Detector& detector) {
      for (const TxnId node : detector.Starters()) {
        if (std::exchange(started, true) && method_ == Method::kCentralized) return;
        detector.Start(method_, node, true);
      }
    });
  }
}

void Simulation::Tick() {
  for (SiteId site = 0; site < world_.sites(); ++site) {
    Step(site, [](Detector& detector) { detector.Tick(); });
  }
}

void Simulation::SetUp(SiteId site, bool up) {
  world_.SetUp(site, up);
  if (!up) states_[site] = {.last_serial = states_[site].last_serial};
}

void Simulation::Deliver(std::size_t index) {
  protocol::Message message = std::move(network[index]);
  network.erase(network.begin() + static_cast<std::ptrdiff_t>(index));
  Step(message.target, [&](Detector& detector) { detector.Receive(std::move(message)); });
  React();
}

void Simulation::DeliverAll() {
  for (std::size_t left = 5'000'000; !network.empty(); --left) {
    Insist(left > 0, "messages without end");
    Deliver(0);
  }
}

std::size_t Simulation::SearchMessages() const {
  return Sent(Kind::kPoll) + Sent(Kind::kReport) + Sent(Kind::kPath) + Sent(Kind::kProbe);
}

std::size_t Simulation::BusiestSite() const {
  std::size_t most = 0;
  for (const auto& [site, count] : received_) most = std::max(most, count);
  return most;
}

}  // namespace lockgraph::testing
