#include "dining/remote_conflicts.h"

#include <vector>

#include "dining/remote_edges.h"
#include "dining/seats.h"
#include "hosts/hosts.h"
#include "hosts/outbox.h"
#include "lock/asking.h"
#include "lock/sites.h"

namespace lockgraph::dining {
namespace {

// Asks the host that the name ends in, or else all of them.
RemoteSeat FindRemoteSeat(Session& session, std::string_view full_name) {
  const HostSet known = hosts::KnownHosts(session);
  HostSet hosts = known;
  std::string_view name = full_name;
  for (HostId host = 0; host < kMaxHosts; ++host) {
    if (host != kThisHost && (known >> host & 1U) == 0) continue;
    const std::string_view bare = NameAtHost(session, full_name, host);
    if (bare.empty() || bare.size() >= name.size()) continue;
    hosts = known & HostSet{1} << host;
    name = bare;
  }
  std::vector<RemoteSeat> found;
  std::optional<wire::Reply> failed;
  for (const auto& [host, reply] :
       hosts::AskHosts(session, hosts, {.topic = wire::Topic::kSeat, .text = std::string(name)})) {
    if (reply.cause != Cause::kNone) {
      failed = reply;
    } else if (reply.number != 0) {
      found.push_back(
          {std::string(name), host, reply.bytes, static_cast<std::uint64_t>(reply.number)});
    }
  }
  const auto quoted = [&](const RemoteSeat& seat) {
    return Quote(Concat(name, "@", hosts::NameOfHost(session, seat.host)));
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

bool AddRemoteConflict(Session& session, std::string_view own, std::string_view other, bool first) {
  const RemoteSeat seat = FindRemoteSeat(session, other);
  std::string owner_name;
  const auto find = [&](const GraphLatched& latched) {
    return FindRemoteEdge(latched, owner_name, seat.name, seat.host);
  };
  const bool added = WithRoom(session, [&] {
    return AtTable(session, [&](const GraphLatched& latched) {
      const Philosopher& owner = ExpectPhilosopher(latched, own);
      owner_name = owner.name.view();
      const RemoteEdge* known = find(latched);
      if (known != nullptr && !known->handshake.lost) return false;
      CheckMayGetFork(latched, owner);
      OpenRemoteEdge(latched, owner, seat, first);
      return true;
    });
  });
  if (!added) return false;
  // The first answer lays this half. The wait at the end of the call is for the other.
  session.hosts_to_await |= HostSet{1} << seat.host;
  hosts::AwaitHosts(session);
  session.hosts_to_await |= HostSet{1} << seat.host;
  AtTable(session, [&](const GraphLatched& latched) {
    const RemoteEdge* edge = find(latched);
    if (edge == nullptr || !edge->handshake.lost) return;
    CutRemoteEdge(latched, *edge);
    Fail(Cause::kLimit, "host ", Quote(hosts::NameOfHost(session, seat.host)),
         " has no room for the fork, or has just restarted; check its max_mb, and try again");
  });
  return true;
}

void CheckRemoteEdges(const GraphLatched& latched, const Philosopher& philosopher) {
  const RemoteEdge* edge = FindBrokenEdge(latched, philosopher);
  if (edge == nullptr) return;
  const std::string neighbour = Quote(NeighbourName(latched, *edge));
  Fail(Cause::kSiteDown, "philosopher ", Quote(philosopher.name.view()),
       " is thinking, and cannot eat beside ", neighbour, ": ",
       edge->handshake.lost
           ? "that host has forgotten their fork, and dining_conflict() lays it again"
           : hosts::DescribeSilence(latched, edge->host),
       "; dining_leave(", neighbour, ") ends the conflict");
}

void CheckNotStranded(const GraphLatched& latched, const Philosopher& philosopher) {
  if (philosopher.stranded_by == kThisHost) return;
  CheckRemoteEdges(latched, philosopher);
  Fail(Cause::kSiteDown, "philosopher ", Quote(philosopher.name.view()),
       " lost its request while host ", Quote(hosts::NameOfHost(latched, philosopher.stranded_by)),
       " was away; call dining_request() again");
}

bool CutRemoteEdgesTo(const GraphLatched& latched, std::string_view full_name) {
  bool any = false;
  for (const RemoteEdge& edge : RemoteEdges(latched)) {
    if (NeighbourName(latched, edge) != full_name) continue;
    CutRemoteEdge(latched, edge);
    any = true;
  }
  return any;
}

void AnswerWhereSeated(Session& session, std::string_view name, wire::Reply& reply) {
  AtTable(session, [&](const GraphLatched& latched) {
    const Philosopher* philosopher = FindPhilosopher(latched, name);
    if (philosopher == nullptr) return;
    CheckSiteUp(latched, *philosopher);
    reply.number = static_cast<std::int64_t>(TableId(session));
    reply.bytes = SiteName(session, philosopher->site);
  });
}

void ExcuseForOtherHosts(Session& session) {
  if (session.header().dining.remote_edges.empty()) return;
  AtTable(session, [&](const GraphLatched& latched) {
    EndDeadManualDelivery(latched);
    for (const Philosopher& philosopher : Philosophers(latched)) {
      if (philosopher.remote_edges == 0) continue;
      ExcuseIfGone(latched, philosopher);
      ExcuseDeadBlockers(latched, philosopher);
    }
  });
}

}  // namespace lockgraph::dining
