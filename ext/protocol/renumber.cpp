#include "protocol/renumber.h"

namespace lockgraph::protocol {

void RenumberSites(Message& message, const std::function<SiteId(SiteId)>& renumber) {
  const auto site = [&](SiteId& id) { id = renumber(id); };
  const auto sites_of = [&](Path& path) {
    for (PathEdge& link : path) site(link.edge.site);
  };
  // A node's home only routes within a host.
  if (auto* poll = std::get_if<Poll>(&message.body)) {
    site(poll->round.origin);
  } else if (auto* report = std::get_if<Report>(&message.body)) {
    site(report->round.origin);
    for (Queue& queue : report->queues) site(queue.site);
  } else if (auto* trail = std::get_if<Trail>(&message.body)) {
    site(trail->round.origin);
    sites_of(trail->path);
    trail->home = kNoSite;
  } else if (auto* suspect = std::get_if<Suspect>(&message.body)) {
    site(suspect->retry.round.origin);
    sites_of(suspect->cycle);
    sites_of(suspect->knot);
    for (SiteId& stop : suspect->itinerary) site(stop);
  } else {
    site(std::get<Retry>(message.body).round.origin);
  }
}

void ForEachNode(const Message& message, const std::function<void(TxnId)>& visit) {
  const auto nodes_of = [&](const Path& path) {
    for (const PathEdge& link : path) visit(link.edge.waiter);
    visit(path.back().edge.blocker);
  };
  if (const auto* report = std::get_if<Report>(&message.body)) {
    for (const Queue& queue : report->queues) {
      for (const QueueEntry& hold : queue.holders) visit(hold.node);
      for (const QueueEntry& wait : queue.waiters) visit(wait.node);
    }
  } else if (const auto* trail = std::get_if<Trail>(&message.body)) {
    nodes_of(trail->path);
  } else if (const auto* suspect = std::get_if<Suspect>(&message.body)) {
    nodes_of(suspect->cycle);
  }
}

}  // namespace lockgraph::protocol
