#include "space/far_dining.h"

#include <vector>

#include "space/asking.h"
#include "space/errands.h"
#include "space/hosts.h"
#include "space/seats.h"
#include "space/sites.h"

namespace lockgraph::space {
namespace {

// Asks the host that the name ends in, or else all of them.
FarSeat FindFarSeat(Session& session, std::string_view full_name) {
  const HostSet known = KnownHosts(session);
  HostSet hosts = known;
  std::string_view name = full_name;
  for (HostId host = 0; host < kMaxHosts; ++host) {
    if (host != kThisHost && (known >> host & 1U) == 0) continue;
    const std::string_view bare = NameAtHost(session, full_name, host);
    if (bare.empty() || bare.size() >= name.size()) continue;
    hosts = known & HostSet{1} << host;
    name = bare;
  }
  std::vector<FarSeat> found;
  std::optional<wire::Reply> failed;
  for (const auto& [host, reply] :
       AskHosts(session, hosts, {.topic = wire::Topic::kSeat, .text = std::string(name)})) {
    if (reply.cause != Cause::kNone) {
      failed = reply;
    } else if (reply.number != 0) {
      found.push_back(
          {std::string(name), host, reply.bytes, static_cast<std::uint64_t>(reply.number)});
    }
  }
  const auto quoted = [&](const FarSeat& seat) {
    return Quote(Concat(name, "@", NameOfHost(session, seat.host)));
  };
  if (found.size() > 1) {
    Fail(Cause::kInvalid, found.size(), " hosts have a philosopher ", Quote(name),
         "; name one, such as ", quoted(found[0]), " or ", quoted(found[1]));
  }
  if (failed) {
    Fail(failed->cause, "cannot look for philosopher ", Quote(full_name), ": ",
         Printable(failed->bytes),
         found.empty() ? "" : "; if you mean " + quoted(found[0]) + ", write that");
  }
  if (found.empty()) {
    Fail(
        Cause::kInvalid, "there is no philosopher ", Quote(full_name),
        " on any host; dining_seat() seats one, and each host's dining_philosophers lists its own");
  }
  return found[0];
}

}  // namespace

bool AddFarConflict(Session& session, std::string_view own, std::string_view other, bool first) {
  const FarSeat seat = FindFarSeat(session, other);
  std::string owner_name;
  const auto find = [&] { return FindFarEdge(session, owner_name, seat.name, seat.host); };
  const bool added = WithRoom(session, [&] {
    return AtTable(session, [&] {
      const Philosopher& owner = ExpectPhilosopher(session, own);
      owner_name = owner.name.view();
      const FarEdge* known = find();
      if (known != nullptr && !known->pact.lost) return false;
      CheckMayGetFork(session, owner);
      OpenFarEdge(session, owner, seat, first);
      return true;
    });
  });
  if (!added) return false;
  // The first answer lays this half. The wait at the end of the call is for the other.
  session.hosts_to_await |= HostSet{1} << seat.host;
  AwaitHosts(session);
  session.hosts_to_await |= HostSet{1} << seat.host;
  AtTable(session, [&] {
    const FarEdge* edge = find();
    if (edge == nullptr || !edge->pact.lost) return;
    CutFarEdge(session, *edge);
    Fail(Cause::kLimit, "host ", Quote(NameOfHost(session, seat.host)),
         " has no room for the fork, or has just restarted; check its max_mb, and try again");
  });
  return true;
}

void CheckFarEdges(Session& session, const Philosopher& philosopher) {
  const FarEdge* edge = FindBrokenEdge(session, philosopher);
  if (edge == nullptr) return;
  const std::string neighbour = Quote(NeighbourName(session, *edge));
  Fail(Cause::kSiteDown, "philosopher ", Quote(philosopher.name.view()),
       " is thinking, and cannot eat beside ", neighbour, ": ",
       edge->pact.lost ? "that host has forgotten their fork, and dining_conflict() lays it again"
                       : DescribeSilence(session, edge->host),
       "; dining_leave(", neighbour, ") ends the conflict");
}

void CheckNotStranded(Session& session, const Philosopher& philosopher) {
  if (philosopher.stranded_by == kThisHost) return;
  CheckFarEdges(session, philosopher);
  Fail(Cause::kSiteDown, "philosopher ", Quote(philosopher.name.view()),
       " lost its request while host ", Quote(NameOfHost(session, philosopher.stranded_by)),
       " was away; call dining_request() again");
}

bool CutFarEdgesTo(Session& session, std::string_view full_name) {
  bool any = false;
  for (const FarEdge& edge : FarEdges(session)) {
    if (NeighbourName(session, edge) != full_name) continue;
    CutFarEdge(session, edge);
    any = true;
  }
  return any;
}

void AnswerWhereSeated(Session& session, std::string_view name, wire::Reply& reply) {
  AtTable(session, [&] {
    const Philosopher* philosopher = FindPhilosopher(session, name);
    if (philosopher == nullptr) return;
    CheckSiteUp(session, *philosopher);
    reply.number = static_cast<std::int64_t>(TableId(session));
    reply.bytes = SiteName(session, philosopher->site);
  });
}

void ExcuseForOtherHosts(Session& session) {
  if (session.header().dining.far_edges.empty()) return;
  AtTable(session, [&] {
    EndDeadManualDelivery(session);
    for (const Philosopher& philosopher : Philosophers(session)) {
      if (philosopher.far_edges == 0) continue;
      ExcuseIfGone(session, philosopher);
      ExcuseDeadBlockers(session, philosopher);
    }
  });
}

}  // namespace lockgraph::space
