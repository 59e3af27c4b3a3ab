// Edge chasing and path pushing. Both follow an initiator's waits from site to site. A probe goes
// wherever the waits lead, and must come back to where it began. A path is pushed only towards
// older nodes, so of all that set out on one cycle only the youngest's gets round.

#include <algorithm>
#include <array>
#include <optional>
#include <unordered_map>
#include <utility>

#include "protocol/detector.h"

namespace lockgraph::protocol {
namespace {

// A breadth-first search of one site's waits, in time linear in the queues that it meets.
class LocalSearch {
 public:
  static constexpr std::size_t kStart = 0;

  // A node that was reached, and by which edge.
  struct Step {
    TxnId node = 0;
    std::size_t from = kStart;
    Place place;
    const QueueEntry* blocker = nullptr;
    bool hard = true;
    bool waits_here = false;
  };

  LocalSearch(SiteView& view, Visit& visit, TxnId initiator)
      : view_(view), visit_(visit), initiator_(initiator) {}

  // Says whether it stopped at an edge to the initiator, which is then the last step.
  bool Run(TxnId start) {
    steps_.push_back({.node = start});
    for (std::size_t step = kStart; step < steps_.size(); ++step) {
      edges_ = 0;
      for (const Place& place : view_.WaitsOf(steps_[step].node)) {
        steps_[step].waits_here = true;
        Expand(step, place);
      }
      branched_ |= edges_ > 1;
      if (closing_) {
        steps_.push_back(*closing_);
        return true;
      }
    }
    return false;
  }

  [[nodiscard]] const std::vector<Step>& steps() const { return steps_; }
  [[nodiscard]] bool branched() const { return branched_; }

  void AppendPathTo(std::size_t step, Path& path) const {
    const auto before = static_cast<std::ptrdiff_t>(path.size());
    for (; step != kStart; step = steps_[step].from) {
      path.push_back(LinkOf(steps_[step].place, *steps_[step].blocker, steps_[step].hard));
    }
    std::reverse(path.begin() + before, path.end());
  }

 private:
  // For each mode asked, how far the holders and then the waiters have been gone through.
  using Reached = std::array<std::size_t, kModeCount>;

  void Expand(std::size_t step, const Place& place) {
    const Queue& queue = *place.queue;
    const QueueEntry& wait = place.wait();
    const std::size_t end = queue.holders.size() + (IsPermit(wait.mode) ? 0 : place.position);
    std::size_t next = 0;
    // The initiator skips its own entries, and those are the very ones that others must find.
    if (wait.node != initiator_) {
      std::size_t& done = progress_[&queue][Index(wait.mode)];
      branched_ |= done != 0;
      next = std::exchange(done, std::max(done, end));
    }
    for (; next < end; ++next) {
      const bool hard = next < queue.holders.size();
      const QueueEntry& blocker =
          hard ? queue.holders[next] : queue.waiters[next - queue.holders.size()];
      if (blocker.node == wait.node || !Blocks(blocker, wait)) continue;
      ++edges_;
      const Step reached = {blocker.node, step, place, &blocker, hard};
      if (blocker.node != initiator_) {
        if (visit_.nodes.insert(blocker.node).second) steps_.push_back(reached);
      } else if (!closing_) {
        closing_ = reached;
      }
    }
  }

  SiteView& view_;
  Visit& visit_;
  TxnId initiator_;
  std::vector<Step> steps_;
  std::unordered_map<const Queue*, Reached> progress_;
  std::optional<Step> closing_;
  std::size_t edges_ = 0;
  bool branched_ = false;
};

Kind KindOfTrail(Method method) {
  return method == Method::kEdgeChasing ? Kind::kProbe : Kind::kPath;
}

}  // namespace

Visit& Detector::VisitOf(RoundId round) {
  if (state_.visits.size() >= kMaxVisits && !state_.visits.contains(round)) {
    state_.visits.erase(state_.visits.begin());
  }
  Visit& visit = state_.visits[round];
  visit.idle = false;
  return visit;
}

void Detector::OnTrail(Method method, SiteId source, Trail trail) {
  const TxnId receiver = trail.path.back().edge.blocker;
  if (receiver == trail.path.front().edge.waiter) return Close(method, std::move(trail));
  Visit& visit = VisitOf(trail.round);
  // A site that has forgotten the round must not send it round somebody else's cycle for ever.
  if (visit.nodes.empty()) {
    for (const PathEdge& link : trail.path) {
      if (link.edge.site == site_) visit.nodes.insert(link.edge.waiter);
    }
  }
  if (visit.nodes.insert(receiver).second) Follow(method, source, receiver, std::move(trail));
}

void Detector::Follow(Method method, SiteId source, TxnId node, Trail trail) {
  const bool starting = trail.path.empty();
  LocalSearch search(view_, VisitOf(trail.round), starting ? node : trail.path.front().edge.waiter);
  const bool closed = search.Run(node);
  const auto& steps = search.steps();
  trail.branched |= search.branched();
  if (starting && steps.size() == 1) return;
  const Timestamp initiator_age =
      (starting ? steps[1].place.wait().key : trail.path[0].key).timestamp;

  std::vector<std::pair<std::size_t, SiteId>> exits;
  for (std::size_t step = starting ? 1 : 0; step < steps.size() - (closed ? 1 : 0); ++step) {
    const QueueEntry* entry = steps[step].blocker;
    const auto onward = view_.Onward(steps[step].node, entry ? entry->home : trail.home);
    // One that waits only here has been followed already.
    const bool waits_only_here = onward.size() == 1 && onward.front() == site_;
    if (method == Method::kPathPushing && entry != nullptr &&
        entry->key.timestamp > initiator_age && !waits_only_here) {
      if (!trail.with_all) out_.younger.push_back(steps[step].node);
      continue;
    }
    const std::size_t before = exits.size();
    for (const SiteId site : onward) {
      // The site that sent this node has followed its waits there.
      if (site != site_ && (entry != nullptr || site != source)) exits.emplace_back(step, site);
    }
    trail.branched |= exits.size() - before > (steps[step].waits_here ? 0U : 1U);
  }

  if (closed) {
    search.AppendPathTo(steps.size() - 1, trail.path);
    return Close(method, std::move(trail));
  }
  const auto send = [&](std::size_t step, SiteId site, Trail onward) {
    search.AppendPathTo(step, onward.path);
    if (steps[step].blocker != nullptr) onward.home = steps[step].blocker->home;
    Send(KindOfTrail(method), site, std::move(onward));
  };
  if (exits.empty()) return;
  for (std::size_t exit = 0; exit + 1 < exits.size(); ++exit) {
    send(exits[exit].first, exits[exit].second, trail);
  }
  // Not copying the last one keeps a long ring linear.
  send(exits.back().first, exits.back().second, std::move(trail));
}

void Detector::Close(Method method, Trail trail) {
  const RoundId round = trail.round;
  if (method == Method::kEdgeChasing) {
    if (round.origin != site_) return Send(Kind::kProbe, round.origin, std::move(trail));
    // One suspect at a time: its victim may well break the other cycles too.
    if (std::exchange(VisitOf(round).returned, true)) return;
  }
  // No one path can show that every holder is deadlocked.
  if (std::ranges::any_of(trail.path, &PathEdge::for_permit)) return BeginGathering(method);
  const Retry retry = {round, method, trail.path.front().edge.waiter};
  Accuse(std::move(trail.path), retry, trail.branched);
}

}  // namespace lockgraph::protocol
