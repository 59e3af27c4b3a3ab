#include "space/dining.h"

#include "os/failure_point.h"
#include "protocol/dining.h"
#include "space/asking.h"
#include "space/forks.h"
#include "space/reaper.h"
#include "space/sites.h"
#include "space/sleeper.h"
#include "table/txns.h"

namespace lockgraph::space {
namespace {

using table::Errand;

// How many blockers in a row are checked for death even where someone else has just done so.
constexpr std::uint32_t kBlockersAlwaysChecked = 4;

void LetEatIfAble(Session& session, const Philosopher& philosopher) {
  Diner diner = philosopher.diner;
  protocol::EatIfAble(diner);
  StoreDiner(session, philosopher, diner);
}

// Removes each edge, or lays it again where it is older than the philosopher's seat.
void ClearForks(Session& session, const Philosopher& philosopher, bool lay_again) {
  for (const Half& half : HalvesOf(session, philosopher)) {
    if (lay_again && half.state.edge > philosopher.diner.rank.seat) continue;
    const Half& twin = TwinOf(session, half);
    const Philosopher& neighbour = session[half.neighbour];
    ForgetFork(session, half);
    ForgetFork(session, twin);
    if (lay_again) {
      LayFork(session, half, twin);
    } else {
      RemoveHalf(session, half);
      RemoveHalf(session, twin);
    }
    LetEatIfAble(session, neighbour);
    session.Commit();
    os::FailurePoint("dining.fork_cleared");
  }
}

void FinishErrand(Session& session) {
  const table::Dining& dining = session.header().dining;
  const Philosopher* philosopher = session.Find(dining.busy);
  if (philosopher == nullptr) return;
  if (dining.errand == Errand::kTend) {
    TendForks(session, *philosopher);
  } else {
    ClearForks(session, *philosopher, dining.errand == Errand::kReseat);
  }
  if (dining.errand == Errand::kLeave) RemovePhilosopher(session, *philosopher);
  session.Set(dining.busy, {});
  session.Commit();
}

// Changes the philosopher, and then its halves to match.
void RunErrand(Session& session, const Philosopher& philosopher, const Diner& diner,
               Errand errand) {
  StoreDiner(session, philosopher, diner);
  if (errand == Errand::kTend && !protocol::HasWork(diner)) return session.Commit();
  const table::Dining& dining = session.header().dining;
  session.Set(dining.busy, session.RefOf(philosopher));
  session.Set(dining.errand, errand);
  session.Commit();
  os::FailurePoint("dining.errand_begun");
  FinishErrand(session);
  CarryForks(session);
}

void EndMeal(Session& session, const Philosopher& philosopher) {
  Diner diner = philosopher.diner;
  protocol::FinishMeal(diner);
  RunErrand(session, philosopher, diner, Errand::kTend);
}

// Ends the hunger or the meal of a connection that is gone, and says whether it did.
bool ExcuseIfGone(Session& session, const Philosopher& philosopher) {
  Diner diner = philosopher.diner;
  if (diner.appetite == Appetite::kThinking || philosopher.patron == session.own().id) return false;
  if (const Txn* patron = table::FindTxn(session, philosopher.patron)) ReapIfGone(session, *patron);
  if (table::FindTxn(session, philosopher.patron) != nullptr) return false;
  if (diner.appetite == Appetite::kEating) {
    EndMeal(session, philosopher);
    return true;
  }
  // Giving up only the clean forks could close a cycle of precedence. It sits down anew instead,
  // which leaves every fork with the neighbour.
  protocol::FinishMeal(diner);
  diner.rank = {.seat = table::NextTimestamp(session.header())};
  RunErrand(session, philosopher, diner, Errand::kReseat);
  return true;
}

// A neighbour that has been asked for a fork and keeps it.
const Philosopher* FirstInTheWay(Session& session, const Philosopher& philosopher) {
  if (philosopher.diner.appetite != Appetite::kHungry) return nullptr;
  for (const Half& half : HalvesOf(session, philosopher)) {
    if (half.state.fork) continue;
    const HalfEdge& twin = TwinOf(session, half).state;
    if (twin.fork && twin.token) return &session[half.neighbour];
  }
  return nullptr;
}

void EndDeadManualDelivery(Session& session) {
  if (!session.header().settings.manual_delivery) return;
  ReapDeadSetters(session);
  if (session.header().unsettled) Settle(session);
  CarryForks(session);
}

// Follows one chain of blockers: while all on it are alive, no other death matters. The far end of
// a long one is left to whoever has lately been there. Returns how many it checked.
std::uint32_t ExcuseDeadBlockers(Session& session, const Philosopher& philosopher) {
  if (philosopher.diner.appetite != Appetite::kHungry) return 0;
  EndDeadManualDelivery(session);
  std::uint32_t length = 0;
  for (const Philosopher* at = &philosopher; (at = FirstInTheWay(session, *at)) != nullptr;) {
    const std::int64_t now_ns = os::MonotonicNs();
    if (length >= kBlockersAlwaysChecked && now_ns - at->checked_ns < kBackTickNs) break;
    at->checked_ns = now_ns;
    session.CountHop(length);
    if (!ExcuseIfGone(session, *at)) continue;
    at = &philosopher;
    length = 0;
  }
  return length;
}

// Runs `body` once all that earlier callers left undone is done.
template <typename Body>
auto AtTable(Session& session, Body&& body) {
  return UnderGraphLatch(session, [&] {
    if (session.header().dining.busy || !session.header().dining.outbox.empty()) {
      FinishErrand(session);
      CarryForks(session);
    }
    return body();
  });
}

const Philosopher& ExpectPhilosopher(Session& session, std::string_view name) {
  const Philosopher* philosopher = FindPhilosopher(session, name);
  if (philosopher == nullptr) {
    Fail(Cause::kInvalid, "there is no philosopher ", Quote(name),
         "; dining_seat() seats one, and dining_philosophers lists them");
  }
  ExcuseIfGone(session, *philosopher);
  return *philosopher;
}

void CheckSiteUp(Session& session, const Philosopher& philosopher) {
  CheckUp(session, {philosopher.site, SiteName(session, philosopher.site)});
}

std::string DescribeAppetite(const Philosopher& philosopher) {
  return Concat("philosopher ", Quote(philosopher.name.view()), " is ",
                Word(philosopher.diner.appetite));
}

ForkRow ReadFork(Session& session, const Half& either) {
  const Half& twin = TwinOf(session, either);
  const Half& a = either.first ? either : twin;
  const Half& b = either.first ? twin : either;
  const bool in_flight = !a.state.fork && !b.state.fork;
  const bool with_a = in_flight ? a.state.moves < b.state.moves : a.state.fork;
  const Half& holder = with_a ? a : b;
  return {a.state.edge,
          std::string(session[a.owner].name.view()),
          std::string(session[b.owner].name.view()),
          with_a,
          in_flight,
          protocol::IsDirty(session[holder.owner].diner, holder.state),
          holder.state.token};
}

}  // namespace

bool SeatPhilosopher(Session& session, std::string_view name, SiteRef site) {
  return WithRoom(session, [&] {
    return AtTable(session, [&] {
      CheckUp(session, site);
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
  return WithRoom(session, [&] {
    return AtTable(session, [&] {
      const Philosopher& a = ExpectPhilosopher(session, first);
      const Philosopher& b = ExpectPhilosopher(session, second);
      if (&a == &b) {
        Fail(Cause::kInvalid, "philosopher ", Quote(first), " cannot conflict with itself");
      }
      if (FindHalf(session, first, second) != nullptr) return false;
      for (const Philosopher* each : {&a, &b}) {
        CheckSiteUp(session, *each);
        if (each->diner.appetite == Appetite::kThinking) continue;
        Fail(Cause::kInvalid, DescribeAppetite(*each),
             ", and a fork can be laid only between two that are thinking");
      }
      const Half& half = AddHalves(session, a, b);
      LayFork(session, half, TwinOf(session, half));
      return true;
    });
  });
}

Appetite RequestMeal(Session& session, std::string_view name) {
  return AtTable(session, [&] {
    const Philosopher& philosopher = ExpectPhilosopher(session, name);
    CheckSiteUp(session, philosopher);
    if (Diner diner = philosopher.diner; diner.appetite == Appetite::kThinking) {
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
        if (name || half.first) picture.forks.push_back(ReadFork(session, half));
      }
    }
    return picture;
  });
}

}  // namespace lockgraph::space
