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

std::vector<Path> WithDetails(const std::vector<std::vector<WaitEdge>>& cycles,
                              const std::vector<Queue>& queues) {
  std::map<WaitName, Place> places;
  for (const Queue& queue : queues) {
    for (std::size_t position = 0; position < queue.waiters.size(); ++position) {
      places[{queue.site, queue.waiters[position].id}] = {&queue, position};
    }
  }
  std::vector<Path> paths;
  for (const auto& cycle : cycles) {
    Path& path = paths.emplace_back();
    for (const WaitEdge& edge : cycle) {
      path.push_back(LinkOf(places.at({edge.site, edge.wait}),
                            {.id = edge.blocking, .node = edge.blocker}, edge.hard));
    }
  }
  return paths;
}

}  // namespace

void Detector::OnReport(SiteId source, Report report) {
  Gathering& gathering = state_.gathering;
  if (report.round.serial == 0) {
    BeginGathering(source);
  } else if (report.round != gathering.round || !gathering.awaited.contains(source)) {
    return;
  }
  gathering.awaited.erase(source);
  gathering.reports[source] = std::move(report.queues);
  SearchIfGathered();
}

void Detector::BeginGathering(SiteId reported) {
  Gathering& gathering = state_.gathering;
  if (!gathering.awaited.empty()) {
    gathering.again = true;
    return;
  }
  gathering = {.round = NewRound()};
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
  if (done.again) BeginGathering(kNoSite);
  std::vector<Queue> queues;
  for (auto& [site, report] : done.reports) std::ranges::move(report, std::back_inserter(queues));

  graph::Cycles found = graph::FindCycles(queues);
  if (found.one_per_group.empty()) return;
  // As within a site, victims come first: their leaving may make a reordering needless.
  std::vector<std::vector<WaitEdge>> hard;
  if (found.tangled) {
    for (graph::Victim& victim : graph::ChooseVictims(queues, config_.victim)) {
      hard.push_back(std::move(victim.cycle));
    }
  }
  for (Path& path : WithDetails(hard.empty() ? found.one_per_group : hard, queues)) {
    Accuse(std::move(path), {done.round, Method::kCentralized}, found.tangled);
  }
}

}  // namespace lockgraph::protocol
