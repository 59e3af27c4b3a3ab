#include "space/seats.h"

#include "os/failure_point.h"
#include "space/far_edges.h"
#include "space/hosts.h"
#include "space/reaper.h"
#include "space/sites.h"
#include "space/sleeper.h"
#include "table/txns.h"

namespace lockgraph::space {
namespace {

using table::Errand;

// How many blockers in a row are checked for death even where someone else has just done so.
constexpr std::uint32_t kBlockersAlwaysChecked = 4;

// Removes each edge, or lays it again where it is older than the philosopher's seat.
void ClearForks(Session& session, const Philosopher& philosopher, bool lay_again) {
  for (const Half& half : HalvesOf(session, philosopher)) {
    if (lay_again && half.state.edge > philosopher.diner.rank.seat) continue;
    if (const FarEdge* far = session.Find(half.far)) {
      lay_again ? LayFarEdgeAgain(session, *far) : CutFarEdge(session, *far);
      continue;
    }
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

// A neighbour that has been asked for a fork and keeps it.
const Philosopher* FirstInTheWay(Session& session, const Philosopher& philosopher) {
  if (philosopher.diner.appetite != Appetite::kHungry) return nullptr;
  for (const Half& half : HalvesOf(session, philosopher)) {
    // The agent of another host looks after those that sit there.
    if (half.state.fork || half.far) continue;
    const HalfEdge& twin = TwinOf(session, half).state;
    if (twin.fork && twin.token) return &session[half.neighbour];
  }
  return nullptr;
}

// Giving up only the clean forks could close a cycle of precedence. It sits down anew instead,
// which leaves every fork with the neighbour.
void EndHunger(Session& session, const Philosopher& philosopher) {
  Diner diner = philosopher.diner;
  protocol::FinishMeal(diner);
  diner.rank = {.seat = table::NextTimestamp(session.header())};
  RunErrand(session, philosopher, diner, Errand::kReseat);
}

// Left hungry, it would keep its clean forks from neighbours that have no need of that host.
bool ExcuseIfStranded(Session& session, const Philosopher& philosopher) {
  if (philosopher.diner.appetite != Appetite::kHungry) return false;
  const FarEdge* broken = FindBrokenEdge(session, philosopher);
  if (broken == nullptr) return false;
  session.Set(philosopher.stranded_by, broken->host);
  EndHunger(session, philosopher);
  return true;
}

}  // namespace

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

void RunErrand(Session& session, const Philosopher& philosopher, const Diner& diner,
               Errand errand) {
  StoreDiner(session, philosopher, diner);
  if (errand == Errand::kTend && !NeedsTending(philosopher)) return session.Commit();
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

bool ExcuseIfGone(Session& session, const Philosopher& philosopher) {
  if (ExcuseIfStranded(session, philosopher)) return true;
  const Appetite appetite = philosopher.diner.appetite;
  if (appetite == Appetite::kThinking || philosopher.patron == session.own().id) return false;
  if (const Txn* patron = table::FindTxn(session, philosopher.patron)) ReapIfGone(session, *patron);
  if (table::FindTxn(session, philosopher.patron) != nullptr) return false;
  appetite == Appetite::kEating ? EndMeal(session, philosopher) : EndHunger(session, philosopher);
  return true;
}

void EndDeadManualDelivery(Session& session) {
  if (!session.header().settings.manual_delivery) return;
  ReapDeadSetters(session);
  if (session.header().unsettled) Settle(session);
  CarryForks(session);
}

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

std::string_view NameAtHost(const Session& session, std::string_view name, HostId host) {
  const std::string suffix = "@" + NameOfHost(session, host);
  return name.substr(0, name.ends_with(suffix) ? name.size() - suffix.size() : 0);
}

const Philosopher* LookUpPhilosopher(Session& session, std::string_view name) {
  const Philosopher* exact = FindPhilosopher(session, name);
  return exact != nullptr ? exact : FindPhilosopher(session, NameAtHost(session, name, kThisHost));
}

void FailNoPhilosopher(Session& session, std::string_view name) {
  for (const FarEdge& edge : FarEdges(session)) {
    const std::string full_name = NeighbourName(session, edge);
    if (name != full_name && name != edge.neighbour.view()) continue;
    Fail(Cause::kInvalid, "philosopher ", Quote(edge.neighbour.view()), " sits on host ",
         Quote(NameOfHost(session, edge.host)), ", so make that call there; here, dining_leave(",
         Quote(full_name), ") removes this host's forks with it");
  }
  Fail(Cause::kInvalid, "there is no philosopher ", Quote(name),
       "; dining_seat() seats one, and dining_philosophers lists them");
}

const Philosopher& ExpectPhilosopher(Session& session, std::string_view name) {
  const Philosopher* philosopher = LookUpPhilosopher(session, name);
  if (philosopher == nullptr) FailNoPhilosopher(session, name);
  ExcuseIfGone(session, *philosopher);
  return *philosopher;
}

void CheckMayGetFork(Session& session, const Philosopher& philosopher) {
  CheckSiteUp(session, philosopher);
  if (philosopher.diner.appetite == Appetite::kThinking) return;
  Fail(Cause::kInvalid, DescribeAppetite(philosopher),
       ", and a fork can be laid only between two that are thinking");
}

void CheckSiteUp(Session& session, const Philosopher& philosopher) {
  CheckUp(session, {philosopher.site, SiteName(session, philosopher.site)});
}

std::string DescribeAppetite(const Philosopher& philosopher) {
  return Concat("philosopher ", Quote(philosopher.name.view()), " is ",
                Word(philosopher.diner.appetite));
}

}  // namespace lockgraph::space
