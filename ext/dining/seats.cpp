#include "dining/seats.h"

#include "dining/remote_edges.h"
#include "hosts/hosts.h"
#include "lock/reaper.h"
#include "lock/sites.h"
#include "lock/sleeper.h"
#include "os/failure_point.h"
#include "table/txns.h"

namespace lockgraph::dining {
namespace {

using table::Update;

// How many blockers in a row are checked for death even where someone else has just done so.
constexpr std::uint32_t kBlockersAlwaysChecked = 4;

// Removes each edge, or lays it again where it is older than the philosopher's seat.
void ClearForks(const GraphLatched& latched, const Philosopher& philosopher, bool lay_again) {
  for (const Half& half : HalvesOf(latched, philosopher)) {
    if (lay_again && half.state.edge > philosopher.diner.rank.seat) continue;
    if (const RemoteEdge* edge = latched.Find(half.remote)) {
      lay_again ? LayRemoteEdgeAgain(latched, *edge) : CutRemoteEdge(latched, *edge);
      continue;
    }
    const Half& twin = TwinOf(latched, half);
    const Philosopher& neighbour = latched[half.neighbour];
    ForgetFork(latched, half);
    ForgetFork(latched, twin);
    if (lay_again) {
      LayFork(latched, half, twin);
    } else {
      RemoveHalf(latched, half);
      RemoveHalf(latched, twin);
    }
    LetEatIfAble(latched, neighbour);
    latched.Commit();
    os::FailurePoint("dining.fork_cleared");
  }
}

// A neighbour that has been asked for a fork and keeps it.
const Philosopher* FirstInTheWay(const GraphLatched& latched, const Philosopher& philosopher) {
  if (philosopher.diner.appetite != Appetite::kHungry) return nullptr;
  for (const Half& half : HalvesOf(latched, philosopher)) {
    // The agent of another host looks after those that sit there.
    if (half.state.fork || half.remote) continue;
    const HalfEdge& twin = TwinOf(latched, half).state;
    if (twin.fork && twin.token) return &latched[half.neighbour];
  }
  return nullptr;
}

// Giving up only the clean forks could close a cycle of precedence. It sits down anew instead,
// which leaves every fork with the neighbour.
void EndHunger(const GraphLatched& latched, const Philosopher& philosopher) {
  Diner diner = philosopher.diner;
  protocol::FinishMeal(diner);
  diner.rank = {.seat = table::NextTimestamp(latched.header())};
  RunUpdate(latched, philosopher, diner, Update::kReseat);
}

// Left hungry, it would keep its clean forks from neighbours that have no need of that host.
bool ExcuseIfStranded(const GraphLatched& latched, const Philosopher& philosopher) {
  if (philosopher.diner.appetite != Appetite::kHungry) return false;
  const RemoteEdge* broken = FindBrokenEdge(latched, philosopher);
  if (broken == nullptr) return false;
  latched.Set(philosopher.stranded_by, broken->host);
  EndHunger(latched, philosopher);
  return true;
}

}  // namespace

void FinishUpdate(const GraphLatched& latched) {
  const table::Dining& dining = latched.header().dining;
  const Philosopher* philosopher = latched.Find(dining.busy);
  if (philosopher == nullptr) return;
  if (dining.update == Update::kSendDue) {
    SendDueForks(latched, *philosopher);
  } else {
    ClearForks(latched, *philosopher, dining.update == Update::kReseat);
  }
  if (dining.update == Update::kLeave) RemovePhilosopher(latched, *philosopher);
  latched.Set(dining.busy, {});
  latched.Commit();
}

void RunUpdate(const GraphLatched& latched, const Philosopher& philosopher, const Diner& diner,
               Update update) {
  StoreDiner(latched, philosopher, diner);
  if (update == Update::kSendDue && !HasNotesDue(philosopher)) return latched.Commit();
  const table::Dining& dining = latched.header().dining;
  latched.Set(dining.busy, latched.RefOf(philosopher));
  latched.Set(dining.update, update);
  latched.Commit();
  os::FailurePoint("dining.update_begun");
  FinishUpdate(latched);
  CarryForks(latched);
}

void EndMeal(const GraphLatched& latched, const Philosopher& philosopher) {
  Diner diner = philosopher.diner;
  protocol::FinishMeal(diner);
  RunUpdate(latched, philosopher, diner, Update::kSendDue);
}

bool ExcuseIfGone(const GraphLatched& latched, const Philosopher& philosopher) {
  if (ExcuseIfStranded(latched, philosopher)) return true;
  const Appetite appetite = philosopher.diner.appetite;
  if (appetite == Appetite::kThinking || philosopher.patron == latched.own().id) return false;
  if (const Txn* patron = table::FindTxn(latched, philosopher.patron)) ReapIfGone(latched, *patron);
  if (table::FindTxn(latched, philosopher.patron) != nullptr) return false;
  appetite == Appetite::kEating ? EndMeal(latched, philosopher) : EndHunger(latched, philosopher);
  return true;
}

void EndDeadManualDelivery(const GraphLatched& latched) {
  if (!latched.header().settings.manual_delivery) return;
  ReapDeadSetters(latched);
  if (latched.header().unsettled) Settle(latched);
  CarryForks(latched);
}

std::uint32_t ExcuseDeadBlockers(const GraphLatched& latched, const Philosopher& philosopher) {
  if (philosopher.diner.appetite != Appetite::kHungry) return 0;
  EndDeadManualDelivery(latched);
  std::uint32_t length = 0;
  for (const Philosopher* at = &philosopher; (at = FirstInTheWay(latched, *at)) != nullptr;) {
    const std::int64_t now_ns = os::MonotonicNs();
    if (length >= kBlockersAlwaysChecked && now_ns - at->checked_ns < lock::kBackTickNs) break;
    at->checked_ns = now_ns;
    latched.CountHop(length);
    if (!ExcuseIfGone(latched, *at)) continue;
    at = &philosopher;
    length = 0;
  }
  return length;
}

std::string_view NameAtHost(const Session& session, std::string_view name, HostId host) {
  const std::string suffix = "@" + hosts::NameOfHost(session, host);
  return name.substr(0, name.ends_with(suffix) ? name.size() - suffix.size() : 0);
}

const Philosopher* LookUpPhilosopher(const GraphLatched& latched, std::string_view name) {
  const Philosopher* exact = FindPhilosopher(latched, name);
  return exact != nullptr ? exact : FindPhilosopher(latched, NameAtHost(latched, name, kThisHost));
}

void FailNoPhilosopher(const GraphLatched& latched, std::string_view name) {
  for (const RemoteEdge& edge : RemoteEdges(latched)) {
    const std::string full_name = NeighbourName(latched, edge);
    if (name != full_name && name != edge.neighbour.view()) continue;
    Fail(Cause::kInvalid, "philosopher ", Quote(edge.neighbour.view()), " sits on host ",
         Quote(hosts::NameOfHost(latched, edge.host)),
         ", so make that call there; here, dining_leave(", Quote(full_name),
         ") removes this host's forks with it");
  }
  Fail(Cause::kInvalid, "there is no philosopher ", Quote(name),
       "; dining_seat() seats one, and dining_philosophers lists them");
}

const Philosopher& ExpectPhilosopher(const GraphLatched& latched, std::string_view name) {
  const Philosopher* philosopher = LookUpPhilosopher(latched, name);
  if (philosopher == nullptr) FailNoPhilosopher(latched, name);
  ExcuseIfGone(latched, *philosopher);
  return *philosopher;
}

void CheckMayGetFork(const GraphLatched& latched, const Philosopher& philosopher) {
  CheckSiteUp(latched, philosopher);
  if (philosopher.diner.appetite == Appetite::kThinking) return;
  Fail(Cause::kInvalid, DescribeAppetite(philosopher),
       ", and a fork can be laid only between two that are thinking");
}

void CheckSiteUp(const GraphLatched& latched, const Philosopher& philosopher) {
  CheckUp(latched, {philosopher.site, SiteName(latched, philosopher.site)});
}

std::string DescribeAppetite(const Philosopher& philosopher) {
  return Concat("philosopher ", Quote(philosopher.name.view()), " is ",
                Word(philosopher.diner.appetite));
}

}  // namespace lockgraph::dining
