#include "dining/dining.h"

#include "dining/forks.h"
#include "dining/remote_conflicts.h"
#include "dining/remote_edges.h"
#include "dining/seats.h"
#include "hosts/hosts.h"
#include "lock/asking.h"
#include "lock/sites.h"
#include "lock/sleeper.h"
#include "table/txns.h"

namespace lockgraph::dining {
namespace {

using table::Update;

ForkRow ReadRemoteFork(const GraphLatched& latched, const RemoteEdge& edge) {
  const Half& half = latched[edge.half];
  ForkRow row = {half.state.edge, std::string(edge.owner.view()), NeighbourName(latched, edge)};
  if (!half.first) std::swap(row.a, row.b);
  row.with_a = half.first == half.state.fork;
  row.dirty = protocol::IsDirty(latched[half.owner].diner, half.state);
  row.requested = half.state.token;
  if (!half.state.fork)
    row.place = edge.handshake.laid ? ForkPlace::kOtherHost : ForkPlace::kNotLaid;
  return row;
}

ForkRow ReadFork(const GraphLatched& latched, const Half& either) {
  const Half& twin = TwinOf(latched, either);
  const Half& a = either.first ? either : twin;
  const Half& b = either.first ? twin : either;
  const bool in_flight = !a.state.fork && !b.state.fork;
  const bool with_a = in_flight ? a.state.moves < b.state.moves : bool{a.state.fork};
  const Half& holder = with_a ? a : b;
  return {a.state.edge,
          std::string(latched[a.owner].name.view()),
          std::string(latched[b.owner].name.view()),
          with_a,
          in_flight ? ForkPlace::kOnItsWay : ForkPlace::kHeld,
          protocol::IsDirty(latched[holder.owner].diner, holder.state),
          holder.state.token};
}

}  // namespace

bool SeatPhilosopher(Session& session, std::string_view name, SiteRef site) {
  return WithRoom(session, [&] {
    return AtTable(session, [&](const GraphLatched& latched) {
      CheckUp(session, site);
      if (FailsOver(session, site.id)) {
        Fail(Cause::kInvalid, "nobody can sit at site ", Quote(site.name), ", as it fails over");
      }
      if (hosts::IsRemote(session, site.id)) {
        Fail(Cause::kInvalid, "site ", Quote(site.name), " lives on host ",
             Quote(hosts::NameOfHost(session, SiteAt(session, site.id).host)), ", so seat ",
             Quote(name),
             " there, or at a site of this host; dining_conflict() works between hosts");
      }
      if (const Philosopher* seated = FindPhilosopher(latched, name)) {
        if (seated->site == site.id) return false;
        Fail(Cause::kInvalid, "philosopher ", Quote(name), " already sits at site ",
             Quote(SiteName(session, seated->site)), "; dining_leave() frees the name");
      }
      const Philosopher& added = AddPhilosopher(latched, name, site.id);
      session.Set(added.diner.rank.seat, table::NextTimestamp(session.header()));
      return true;
    });
  });
}

bool AddConflict(Session& session, std::string_view first, std::string_view second) {
  bool first_is_here = false;
  const std::optional<bool> added = WithRoom(session, [&] {
    return AtTable(session, [&](const GraphLatched& latched) -> std::optional<bool> {
      first_is_here = LookUpPhilosopher(latched, first) != nullptr;
      const bool second_is_here = LookUpPhilosopher(latched, second) != nullptr;
      if (hosts::KnownHosts(session) != 0 && !(first_is_here && second_is_here)) {
        if (first_is_here || second_is_here) return std::nullopt;
        Fail(
            Cause::kInvalid, "neither ", Quote(first), " nor ", Quote(second),
            " sits on this host; seat one with dining_seat(), or make the call on the host of one");
      }
      const Philosopher& a = ExpectPhilosopher(latched, first);
      const Philosopher& b = ExpectPhilosopher(latched, second);
      if (&a == &b) {
        Fail(Cause::kInvalid, "philosopher ", Quote(first), " cannot conflict with itself");
      }
      if (FindHalf(latched, a.name.view(), b.name.view()) != nullptr) return false;
      for (const Philosopher* each : {&a, &b}) CheckMayGetFork(latched, *each);
      const Half& half = AddHalves(latched, a, b);
      LayFork(latched, half, TwinOf(latched, half));
      return true;
    });
  });
  if (added) return *added;
  return first_is_here ? AddRemoteConflict(session, first, second, true)
                       : AddRemoteConflict(session, second, first, false);
}

Appetite RequestMeal(Session& session, std::string_view name) {
  return AtTable(session, [&](const GraphLatched& latched) {
    const Philosopher& philosopher = ExpectPhilosopher(latched, name);
    CheckSiteUp(latched, philosopher);
    if (Diner diner = philosopher.diner; diner.appetite == Appetite::kThinking) {
      CheckRemoteEdges(latched, philosopher);
      session.Set(philosopher.stranded_by, kThisHost);
      session.Set(philosopher.patron, session.own().id);
      protocol::BecomeHungry(diner);
      RunUpdate(latched, philosopher, diner, Update::kSendDue);
    } else if (philosopher.patron != session.own().id) {
      // Both would be told `eating`.
      Fail(Cause::kInvalid, DescribeAppetite(philosopher), " for ", table::kConnectionPrefix,
           table::SerialOf(philosopher.patron), "; give each worker a philosopher of its own");
    }
    ExcuseDeadBlockers(latched, philosopher);
    return philosopher.diner.appetite;
  });
}

Appetite AwaitMeal(Session& session, std::string_view name, std::int64_t timeout_ns) {
  lock::Sleeper sleeper(session, timeout_ns);
  std::int64_t seat = 0;
  for (bool first = true;; first = false) {
    const Cause stop = sleeper.ReasonToStop();
    std::uint32_t blockers = 0;
    const Appetite appetite = AtTable(session, [&](const GraphLatched& latched) {
      const Philosopher& philosopher = ExpectPhilosopher(latched, name);
      if (philosopher.diner.appetite == Appetite::kThinking) {
        CheckNotStranded(latched, philosopher);
        Fail(Cause::kInvalid, DescribeAppetite(philosopher), "; call dining_request() first");
      }
      if (first) seat = philosopher.diner.rank.seat;
      if (seat != philosopher.diner.rank.seat) {
        Fail(Cause::kInvalid, "philosopher ", Quote(name), " lost its request during the wait");
      }
      // Most waits are over before a death is worth asking the kernel about.
      if (!first || stop != Cause::kNone) blockers = ExcuseDeadBlockers(latched, philosopher);
      session.Set(philosopher.sleeper, session.RefOf(session.slot()));
      sleeper.Listen(latched);
      return philosopher.diner.appetite;
    });
    if (appetite == Appetite::kEating || stop == Cause::kTimeout) return appetite;
    if (stop == Cause::kInterrupted) {
      Fail(stop, "philosopher ", Quote(name), " is still hungry, and keeps its place");
    }
    if (!first || !sleeper.Linger(true))
      sleeper.Nap(blockers > 1 ? lock::kBackTickNs : lock::kFrontTickNs);
  }
}

void ReleaseMeal(Session& session, std::string_view name) {
  AtTable(session, [&](const GraphLatched& latched) {
    const Philosopher& philosopher = ExpectPhilosopher(latched, name);
    if (philosopher.diner.appetite != Appetite::kEating) {
      Fail(Cause::kNotHeld, DescribeAppetite(philosopher), ", not eating");
    }
    EndMeal(latched, philosopher);
  });
}

void LeaveTable(Session& session, std::string_view name) {
  AtTable(session, [&](const GraphLatched& latched) {
    if (LookUpPhilosopher(latched, name) == nullptr && CutRemoteEdgesTo(latched, name)) return;
    const Philosopher& philosopher = ExpectPhilosopher(latched, name);
    Diner diner = philosopher.diner;
    protocol::FinishMeal(diner);
    RunUpdate(latched, philosopher, diner, Update::kLeave);
  });
}

void CheckNobodySitsAt(const GraphLatched& latched, SiteRef site) {
  FinishUpdate(latched);
  for (const Philosopher& philosopher : Philosophers(latched)) {
    if (philosopher.site != site.id) continue;
    Fail(Cause::kInvalid, "site ", Quote(site.name), " cannot be removed while philosopher ",
         Quote(philosopher.name.view()), " sits there");
  }
}

std::optional<std::string> DescribeOwnMeal(const GraphLatched& latched) {
  for (const Philosopher& philosopher : Philosophers(latched)) {
    if (philosopher.diner.appetite == Appetite::kThinking) continue;
    if (philosopher.patron == latched.own().id) return DescribeAppetite(philosopher);
  }
  return std::nullopt;
}

DiningSnapshot ReadDining(Session& session, std::optional<std::string_view> name, bool with_forks) {
  return AtTable(session, [&](const GraphLatched& latched) {
    std::vector<const Philosopher*> chosen;
    if (!name) {
      for (const Philosopher& each : Philosophers(latched)) chosen.push_back(&each);
    } else if (const Philosopher* one = FindPhilosopher(latched, *name)) {
      chosen.push_back(one);
      ExcuseDeadBlockers(latched, *one);
    }
    EndDeadManualDelivery(latched);
    for (const Philosopher* each : chosen) ExcuseIfGone(latched, *each);

    DiningSnapshot snapshot;
    for (const Philosopher* each : chosen) {
      snapshot.philosophers.push_back({std::string(each->name.view()),
                                       std::string(SiteName(session, each->site)), each->diner});
      if (!with_forks) continue;
      for (const Half& half : HalvesOf(latched, *each)) {
        if (half.remote) {
          snapshot.forks.push_back(ReadRemoteFork(latched, session[half.remote]));
        } else if (name || half.first) {
          snapshot.forks.push_back(ReadFork(latched, half));
        }
      }
    }
    if (!name || !with_forks || name->find('@') == std::string_view::npos) return snapshot;
    for (const RemoteEdge& edge : RemoteEdges(latched)) {
      if (edge.owner.view() == *name || NeighbourName(session, edge) != *name) continue;
      snapshot.forks.push_back(ReadRemoteFork(latched, edge));
    }
    return snapshot;
  });
}

}  // namespace lockgraph::dining
