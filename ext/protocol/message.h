#pragma once

// What the detectors say to each other.

#include <compare>
#include <cstdint>
#include <string>
#include <variant>
#include <vector>

#include "core/policy.h"
#include "core/queue.h"
#include "protocol/envelope.h"

namespace lockgraph::protocol {

// An edge, with all that another site needs to judge a cycle through it.
struct PathEdge {
  WaitEdge edge;
  // These three are the wait's.
  VictimKey key;
  bool passed = false;
  std::int64_t since_us = 0;
  std::string name;
  // The wait is for a permit, so the blocker is only one of those that could end it.
  bool for_permit = false;
};
// Each link's blocker is the next one's waiter.
using Path = std::vector<PathEdge>;

// One search, numbered by the site that began it.
struct RoundId {
  std::uint64_t serial = 0;
  SiteId origin = kLocalSite;

  auto operator<=>(const RoundId&) const = default;  // NOLINT(modernize-use-nullptr)
};

// `poll`: the coordinator asks for a site's graph.
struct Poll {
  RoundId round;
};

// `report`: a site's graph. With serial 0 nobody asked for it, and it calls for a round.
struct Report {
  RoundId round;
  std::vector<Queue> queues;
};

// `path` and `probe`: the initiator, the path's first waiter, waits for the path's last blocker.
struct Trail {
  RoundId round;
  Path path;
  // The last blocker's.
  SiteId home = kNoSite;
  // The search had a choice of ways, so a cycle along this path may not be the only one.
  bool branched = false;
  // Every other node has a round of its own already.
  bool with_all = false;
  // How often it, and the rounds that led to it, have crossed from host to host.
  std::uint32_t hops = 0;
};

// `retry`: asks the site that began a round to search again.
struct Retry {
  RoundId round;
  Method method = Method::kEdgeChasing;
  // 0 where the round gathered every site's graph.
  TxnId initiator = 0;
};

// `confirm`, then `abort` or `pass`: a cycle on its way round its sites. The first link is the
// one to act on, and its site comes last.
struct Suspect {
  Path cycle;
  // The sites still to come after this message's target, the next one last.
  std::vector<SiteId> itinerary;
  // Whether the first link is to pass its blocker, rather than be aborted.
  bool pass = false;
  bool confirm = true;
  // Sent where the cycle is not confirmed, and with `branched` in any case.
  Retry retry;
  bool branched = false;
  // Further edges to confirm, in no order. See graph::Victim.
  std::vector<PathEdge> knot;
};

// One that a site sends to itself is only a way to carry on after its actions have been applied.
struct Message {
  Kind kind = Kind::kPoll;
  SiteId source = kLocalSite;
  SiteId target = kLocalSite;
  std::variant<Poll, Report, Trail, Retry, Suspect> body;
};

}  // namespace lockgraph::protocol
