#include "protocol/detector.h"

#include <algorithm>
#include <functional>
#include <utility>

namespace lockgraph::protocol {

PathEdge LinkOf(const Place& place, const QueueEntry& blocker, bool hard) {
  const QueueEntry& wait = place.wait();
  return {{wait.node, blocker.node, wait.id, blocker.id, place.queue->site, hard},
          wait.key,
          wait.passed,
          wait.since_us,
          place.queue->name,
          IsPermit(wait.mode)};
}

void Detector::Start(Method method, TxnId node, bool with_all) {
  if (method != Method::kCentralized) {
    return Follow(method, site_, node, {.round = NewRound(), .with_all = with_all});
  }
  Send(Kind::kReport, config_.coordinator, Report{{}, view_.Queues()});
}

std::vector<TxnId> Detector::Starters() {
  std::set<std::pair<Timestamp, TxnId>, std::greater<>> by_age;
  for (const Queue& queue : view_.Queues()) {
    for (const QueueEntry& wait : queue.waiters) {
      if (view_.MayBlockElsewhere(wait.node)) by_age.emplace(wait.key.timestamp, wait.node);
    }
  }
  std::vector<TxnId> nodes;
  nodes.reserve(by_age.size());
  for (const auto& [age, node] : by_age) nodes.push_back(node);
  return nodes;
}

void Detector::Receive(Message message) {
  if (const auto* poll = std::get_if<Poll>(&message.body)) {
    Send(Kind::kReport, message.source, Report{poll->round, view_.Queues()});
  } else if (auto* report = std::get_if<Report>(&message.body)) {
    OnReport(message.source, std::move(*report));
  } else if (auto* trail = std::get_if<Trail>(&message.body)) {
    OnTrail(message.kind == Kind::kProbe ? Method::kEdgeChasing : Method::kPathPushing,
            message.source, std::move(*trail));
  } else if (auto* suspect = std::get_if<Suspect>(&message.body)) {
    OnSuspect(std::move(*suspect));
  } else {
    OnRetry(std::get<Retry>(message.body));
  }
}

void Detector::OnRetry(const Retry& retry) {
  if (retry.method == Method::kCentralized || retry.initiator == 0)
    return BeginGathering(retry.method);
  // One new round covers all that the old one left, however many suspects it had.
  if (!std::exchange(VisitOf(retry.round).retried, true)) Start(retry.method, retry.initiator);
}

void Detector::Tick() {
  std::erase_if(state_.visits, [](const auto& visit) { return visit.second.idle; });
  for (auto& [round, visit] : state_.visits) visit.idle = true;
  PollAgain();
}

}  // namespace lockgraph::protocol
