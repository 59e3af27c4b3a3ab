#include "space/dining.h"

#include "space/asking.h"
#include "space/far_dining.h"
#include "space/hosts.h"
#include "space/seats.h"
#include "space/sites.h"
#include "space/sleeper.h"
#include "table/txns.h"

namespace lockgraph::space {
namespace {

using table::Errand;

ForkRow ReadFarFork(Session& session, const FarEdge& edge) {
  const Half& half = session[edge.half];
  ForkRow row = {half.state.edge, std::string(edge.owner.view()), NeighbourName(session, edge)};
  if (!half.first) std::swap(row.a, row.b);
  row.with_a = half.first == half.state.fork;
  row.dirty = protocol::IsDirty(session[half.owner].diner, half.state);
  row.requested = half.state.token;
  if (!half.state.fork) row.place = edge.pact.laid ? ForkPlace::kOtherHost : ForkPlace::kNotLaid;
  return row;
}

ForkRow ReadFork(Session& session, const Half& either) {
  const Half& twin = TwinOf(session, either);
  const Half& a = either.first ? either : twin;
  const Half& b = either.first ? twin : either;
  const bool in_flight = !a.state.fork && !b.state.fork;
  const bool with_a = in_flight ? a.state.moves < b.state.moves : bool{a.state.fork};
  const Half& holder = with_a ? a : b;
  return {a.state.edge,
          std::string(session[a.owner].name.view()),
          std::string(session[b.owner].name.view()),
          with_a,
          in_flight ? ForkPlace::kOnItsWay : ForkPlace::kHeld,
          protocol::IsDirty(session[holder.owner].diner, holder.state),
          holder.state.token};
}

}  // namespace

bool SeatPhilosopher(Session& session, std::string_view name, SiteRef site) {
  return WithRoom(session, [&] {
    return AtTable(session, [&] {
      CheckUp(session, site);
      if (IsRemote(session, site.id)) {
        Fail(Cause::kInvalid, "site ", Quote(site.name), " lives on host ",
             Quote(NameOfHost(session, SiteAt(session, site.id).host)), ", so seat ", Quote(name),
             " there, or at a site of this host; dining_conflict() works between hosts");
      }
      if (const Philosopher* seated = FindPhilosopher(session, name)) {
        if (seated->site == site.id) return false;
        Fail(Cause::kInvalid, "philosopher ", Quote(name), " already sits at site ",
             Quote(SiteName(session, seated->site)), "; dining_leave() frees the name");
      }
      const Philosopher& added = AddPhilosopher(session, name, site.id);
      session.Set(added.diner.rank.seat, table::NextTimestamp(session.header()));
      return true;
    });
  });
}

bool AddConflict(Session& session, std::string_view first, std::string_view second) {
  bool first_is_here = false;
  const std::optional<bool> added = WithRoom(session, [&] {
    return AtTable(session, [&]() -> std::optional<bool> {
      first_is_here = LookUpPhilosopher(session, first) != nullptr;
      const bool second_is_here = LookUpPhilosopher(session, second) != nullptr;
      if (KnownHosts(session) != 0 && !(first_is_here && second_is_here)) {
        if (first_is_here || second_is_here) return std::nullopt;
        Fail(
            Cause::kInvalid, "neither ", Quote(first), " nor ", Quote(second),
            " sits on this host; seat one with dining_seat(), or make the call on the host of one");
      }
      const Philosopher& a = ExpectPhilosopher(session, first);
      const Philosopher& b = ExpectPhilosopher(session, second);
      if (&a == &b) {
        Fail(Cause::kInvalid, "philosopher ", Quote(first), " cannot conflict with itself");
      }
      if (FindHalf(session, a.name.view(), b.name.view()) != nullptr) return false;
      for (const Philosopher* each : {&a, &b}) CheckMayGetFork(session, *each);
      const Half& half = AddHalves(session, a, b);
      LayFork(session, half, TwinOf(session, half));
      return true;
    });
  });
  if (added) return *added;
  return first_is_here ? AddFarConflict(session, first, second, true)
                       : AddFarConflict(session, second, first, false);
}

Appetite RequestMeal(Session& session, std::string_view name) {
  return AtTable(session, [&] {
    const Philosopher& philosopher = ExpectPhilosopher(session, name);
    CheckSiteUp(session, philosopher);
    if (Diner diner = philosopher.diner; diner.appetite == Appetite::kThinking) {
      CheckFarEdges(session, philosopher);
      session.Set(philosopher.stranded_by, kThisHost);
      session.Set(philosopher.patron, session.own().id);
      protocol::BecomeHungry(diner);
      RunErrand(session, philosopher, diner, Errand::kTend);
    } else if (philosopher.patron != session.own().id) {
      // Both would be told `eating`.
      Fail(Cause::kInvalid, DescribeAppetite(philosopher), " for ", table::kConnectionPrefix,
           table::SerialOf(philosopher.patron), "; give each worker a philosopher of its own");
    }
    ExcuseDeadBlockers(session, philosopher);
    return philosopher.diner.appetite;
  });
}

Appetite AwaitMeal(Session& session, std::string_view name, std::int64_t timeout_ns) {
  Sleeper sleeper(session, timeout_ns);
  std::int64_t seat = 0;
  for (bool first = true;; first = false) {
    const Cause stop = sleeper.ReasonToStop();
    std::uint32_t blockers = 0;
    const Appetite appetite = AtTable(session, [&] {
      const Philosopher& philosopher = ExpectPhilosopher(session, name);
      if (philosopher.diner.appetite == Appetite::kThinking) {
        CheckNotStranded(session, philosopher);
        Fail(Cause::kInvalid, DescribeAppetite(philosopher), "; call dining_request() first");
      }
      if (first) seat = philosopher.diner.rank.seat;
      if (seat != philosopher.diner.rank.seat) {
        Fail(Cause::kInvalid, "philosopher ", Quote(name), " lost its request during the wait");
      }
      // Most waits are over before a death is worth asking the kernel about.
      if (!first || stop != Cause::kNone) blockers = ExcuseDeadBlockers(session, philosopher);
      session.Set(philosopher.sleeper, session.RefOf(session.slot()));
      sleeper.Listen();
      return philosopher.diner.appetite;
    });
    if (appetite == Appetite::kEating || stop == Cause::kTimeout) return appetite;
    if (stop == Cause::kInterrupted) {
      Fail(stop, "philosopher ", Quote(name), " is still hungry, and keeps its place");
    }
    if (!first || !sleeper.Linger(true)) sleeper.Nap(blockers > 1 ? kBackTickNs : kFrontTickNs);
  }
}

void ReleaseMeal(Session& session, std::string_view name) {
  AtTable(session, [&] {
    const Philosopher& philosopher = ExpectPhilosopher(session, name);
    if (philosopher.diner.appetite != Appetite::kEating) {
      Fail(Cause::kNotHeld, DescribeAppetite(philosopher), ", not eating");
    }
    EndMeal(session, philosopher);
  });
}

void LeaveTable(Session& session, std::string_view name) {
  AtTable(session, [&] {
    if (LookUpPhilosopher(session, name) == nullptr && CutFarEdgesTo(session, name)) return;
    const Philosopher& philosopher = ExpectPhilosopher(session, name);
    Diner diner = philosopher.diner;
    protocol::FinishMeal(diner);
    RunErrand(session, philosopher, diner, Errand::kLeave);
  });
}

void CheckNobodySitsAt(Session& session, SiteRef site) {
  FinishErrand(session);
  for (const Philosopher& philosopher : Philosophers(session)) {
    if (philosopher.site != site.id) continue;
    Fail(Cause::kInvalid, "site ", Quote(site.name), " cannot be removed while philosopher ",
         Quote(philosopher.name.view()), " sits there");
  }
}

std::optional<std::string> DescribeOwnMeal(Session& session) {
  for (const Philosopher& philosopher : Philosophers(session)) {
    if (philosopher.diner.appetite == Appetite::kThinking) continue;
    if (philosopher.patron == session.own().id) return DescribeAppetite(philosopher);
  }
  return std::nullopt;
}

DiningPicture ReadDining(Session& session, std::optional<std::string_view> name, bool with_forks) {
  return AtTable(session, [&] {
    std::vector<const Philosopher*> chosen;
    if (!name) {
      for (const Philosopher& each : Philosophers(session)) chosen.push_back(&each);
    } else if (const Philosopher* one = FindPhilosopher(session, *name)) {
      chosen.push_back(one);
      ExcuseDeadBlockers(session, *one);
    }
    EndDeadManualDelivery(session);
    for (const Philosopher* each : chosen) ExcuseIfGone(session, *each);

    DiningPicture picture;
    for (const Philosopher* each : chosen) {
      picture.philosophers.push_back({std::string(each->name.view()),
                                      std::string(SiteName(session, each->site)), each->diner});
      if (!with_forks) continue;
      for (const Half& half : HalvesOf(session, *each)) {
        if (half.far) {
          picture.forks.push_back(ReadFarFork(session, session[half.far]));
        } else if (name || half.first) {
          picture.forks.push_back(ReadFork(session, half));
        }
      }
    }
    if (!name || !with_forks || name->find('@') == std::string_view::npos) return picture;
    for (const FarEdge& edge : FarEdges(session)) {
      if (edge.owner.view() == *name || NeighbourName(session, edge) != *name) continue;
      picture.forks.push_back(ReadFarFork(session, edge));
    }
    return picture;
  });
}

}  // namespace lockgraph::space
