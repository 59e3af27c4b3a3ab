// What becomes of a suspected cycle, whichever detector found it. Its edges were seen at different
// times. If each still stands after the last was seen, then at that moment all of them did.

#include <algorithm>
#include <set>
#include <unordered_set>
#include <utility>

#include "protocol/detector.h"

namespace lockgraph::protocol {
namespace {

// Only stale edges, or a site that forgot the round, can make a path cross itself.
bool CrossesItself(const Path& cycle) {
  std::unordered_set<TxnId> waiters;
  return !std::ranges::all_of(
      cycle, [&](const PathEdge& link) { return waiters.insert(link.edge.waiter).second; });
}

Place PlaceOf(SiteView& view, const WaitEdge& edge) {
  for (const Place& place : view.WaitsOf(edge.waiter)) {
    if (place.wait().id == edge.wait) return place;
  }
  return {};
}

}  // namespace

bool Stands(SiteView& view, const PathEdge& link) {
  const Place place = PlaceOf(view, link.edge);
  if (place.queue == nullptr || place.wait().passed != link.passed) return false;
  const auto& entries = link.edge.hard ? place.queue->holders : place.queue->waiters;
  const auto end = link.edge.hard ? entries.end()
                                  : entries.begin() + static_cast<std::ptrdiff_t>(place.position);
  return std::any_of(entries.begin(), end, [&](const QueueEntry& entry) {
    return entry.id == link.edge.blocking && entry.node == link.edge.blocker;
  });
}

void Detector::Accuse(Path cycle, const Retry& retry, bool branched, std::vector<PathEdge> knot) {
  if (CrossesItself(cycle)) return Send(Kind::kRetry, retry.round.origin, retry);

  // The choice rests on the cycle alone, so all who find it agree.
  const auto favoured = [&](const PathEdge& left, const PathEdge& right) {
    return IsFavoured(config_.victim, left.key, right.key);
  };
  auto chosen = cycle.end();
  for (auto link = cycle.begin(); link != cycle.end(); ++link) {
    if (link->edge.hard || link->passed) continue;
    if (chosen == cycle.end() || favoured(*link, *chosen)) chosen = link;
  }
  const bool pass = chosen != cycle.end();
  if (!pass) chosen = std::max_element(cycle.begin(), cycle.end(), favoured);
  std::rotate(cycle.begin(), chosen, cycle.end());

  std::vector<SiteId> itinerary = {cycle.front().edge.site};
  if (config_.confirm) {
    std::set<SiteId> others;
    for (const PathEdge& link : cycle) others.insert(link.edge.site);
    for (const PathEdge& link : knot) others.insert(link.edge.site);
    others.erase(itinerary.front());
    const bool here_too = others.erase(site_) != 0;
    itinerary.insert(itinerary.end(), others.rbegin(), others.rend());
    if (here_too) itinerary.push_back(site_);
  }
  SendOn({std::move(cycle), std::move(itinerary), pass, config_.confirm, retry, branched,
          std::move(knot)});
}

void Detector::SendOn(Suspect suspect) {
  const SiteId target = suspect.itinerary.back();
  suspect.itinerary.pop_back();
  const Kind notice = suspect.pass ? Kind::kPass : Kind::kAbort;
  const Kind kind = suspect.itinerary.empty() ? notice : Kind::kConfirm;
  Send(kind, target, std::move(suspect));
}

void Detector::OnSuspect(Suspect suspect) {
  const PathEdge& first = suspect.cycle.front();
  const auto stands = [&](const PathEdge& link) {
    return link.edge.site != site_ || Stands(view_, link);
  };
  bool holds = !suspect.confirm || (std::ranges::all_of(suspect.cycle, stands) &&
                                    std::ranges::all_of(suspect.knot, stands));
  if (holds && !suspect.itinerary.empty()) return SendOn(std::move(suspect));

  // Even unconfirmed, an action names its wait, so a late one does nothing.
  holds =
      holds && (suspect.pass ? Stands(view_, first) : PlaceOf(view_, first.edge).queue != nullptr);
  if (!holds || suspect.branched) Send(Kind::kRetry, suspect.retry.round.origin, suspect.retry);
  if (!holds) return;
  out_.actions.push_back(
      {suspect.pass, suspect.retry.method, std::move(suspect.cycle), std::move(suspect.knot)});
}

}  // namespace lockgraph::protocol
