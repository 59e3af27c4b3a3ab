// The centralized detector. A report that nobody asked for makes the coordinator poll the other
// sites, and search the union of their graphs once all have answered.

#include <algorithm>
#include <iterator>
#include <map>
#include <utility>

#include "graph/resolve.h"
#include "protocol/detector.h"

namespace lockgraph::protocol {
namespace {

using WaitName = std::pair<SiteId, RequestId>;

class Details {
 public:
  explicit Details(const std::vector<Queue>& queues) {
    for (const Queue& queue : queues) {
      for (std::size_t position = 0; position < queue.waiters.size(); ++position) {
        places_[{queue.site, queue.waiters[position].id}] = {&queue, position};
      }
    }
  }

  [[nodiscard]] std::vector<PathEdge> Of(const std::vector<WaitEdge>& edges) const {
    std::vector<PathEdge> links;
    links.reserve(edges.size());
    for (const WaitEdge& edge : edges) {
      links.push_back(LinkOf(places_.at({edge.site, edge.wait}),
                             {.id = edge.blocking, .node = edge.blocker}, edge.hard));
    }
    return links;
  }

 private:
  std::map<WaitName, Place> places_;
};

}  // namespace

void Detector::OnReport(SiteId source, Report report) {
  Gathering& gathering = state_.gathering;
  if (report.round.serial == 0) {
    BeginGathering(Method::kCentralized, source);
  } else if (report.round != gathering.round || !gathering.awaited.contains(source)) {
    return;
  }
  gathering.awaited.erase(source);
  gathering.reports[source] = std::move(report.queues);
  SearchIfGathered();
}

void Detector::BeginGathering(Method method, SiteId reported) {
  Gathering& gathering = state_.gathering;
  if (!gathering.awaited.empty()) {
    gathering.again = true;
    return;
  }
  gathering = {.round = NewRound(), .method = method};
  for (const SiteId site : view_.SitesUp()) {
    if (site == reported) continue;
    gathering.awaited.insert(site);
    Send(Kind::kPoll, site, Poll{gathering.round});
  }
}

void Detector::PollAgain() {
  Gathering& gathering = state_.gathering;
  if (gathering.awaited.empty()) return;
  std::set<SiteId> still_awaited;
  for (const SiteId site : view_.SitesUp()) {
    if (!gathering.awaited.contains(site)) continue;
    still_awaited.insert(site);
    Send(Kind::kPoll, site, Poll{gathering.round});
  }
  gathering.awaited = std::move(still_awaited);
  SearchIfGathered();
}

void Detector::SearchIfGathered() {
  if (!state_.gathering.awaited.empty()) return;
  Gathering done = std::exchange(state_.gathering, {});
  if (done.again) BeginGathering(done.method);
  std::vector<Queue> queues;
  for (auto& [site, report] : done.reports) std::ranges::move(report, std::back_inserter(queues));

  const graph::Cycles found = graph::FindCycles(queues);
  if (found.one_per_group.empty()) return;
  // As within a site, victims come first: their leaving may make a reordering needless.
  const auto victims =
      found.tangled ? graph::ChooseVictims(queues, config_.victim) : std::vector<graph::Victim>();
  const Details details(queues);
  const auto accuse = [&](const auto& cycle, const auto& knot) {
    Accuse(details.Of(cycle), {done.round, done.method}, found.tangled, details.Of(knot));
  };
  for (const graph::Victim& victim : victims) accuse(victim.cycle, victim.knot);
  for (std::size_t group = 0; victims.empty() && group < found.knots.size(); ++group) {
    accuse(found.one_per_group[group], found.knots[group]);
  }
}

}  // namespace lockgraph::protocol
