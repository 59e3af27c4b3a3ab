// Random schedules. LOCKGRAPH_SCHEDULES sets how many; schedule n has the seed LOCKGRAPH_SEED + n,
// so a failure can be replayed alone.

#include <gtest/gtest.h>

#include "core/prevention.h"
#include "environment.h"
#include "graph/queues.h"
#include "simulator/simulation.h"

namespace lockgraph::testing {
namespace {

class Dice {
 public:
  explicit Dice(std::uint64_t seed) : random_(seed) {}
  std::size_t Below(std::size_t bound) { return random_() % bound; }
  bool OneIn(std::size_t odds) { return Below(odds) == 0; }
  Mode AnyMode() { return OneIn(2) ? Mode::kX : static_cast<Mode>(Below(kModeCount)); }

 private:
  std::mt19937_64 random_;
};

World RandomWorld(Dice& dice, bool semaphores) {
  const std::size_t sites = 2 + dice.Below(4);
  const std::size_t names = 1 + dice.Below(2);
  World world(sites, names, 2 + dice.Below(7));
  for (TxnId id = 1; id <= world.txns(); ++id) {
    VictimKey& key = world.txn(id).key;
    key.priority = static_cast<std::int64_t>(dice.Below(3));
    key.work = static_cast<std::int64_t>(dice.Below(3));
    key.restarts = static_cast<std::uint32_t>(dice.Below(kRestartsToOutrank + 1));
  }
  for (std::size_t queue = 0; semaphores && queue < world.queues().size(); ++queue) {
    if (queue == 0 || dice.OneIn(2))
      world.MakeSemaphore(queue, 1 + static_cast<std::int64_t>(dice.Below(3)));
  }
  return world;
}

// A request, a timeout, a release or a commit.
void ActAsUser(World& world, Dice& dice) {
  const TxnId id = 1 + dice.Below(world.txns());
  const std::size_t queue = dice.Below(world.queues().size());
  if (dice.OneIn(12)) return world.LeaveAll(id, dice.OneIn(2));
  if (!world.IsUp(world.queues()[queue].site)) return;
  if (dice.OneIn(10)) return world.Leave(id, queue, true);
  if (world.txn(id).waits == 0 || dice.OneIn(3)) world.Ask(id, queue, dice.AnyMode());
}

void Disturb(World& world, Simulation& run, Dice& dice) {
  if (dice.OneIn(4)) {
    const auto site = static_cast<SiteId>(dice.Below(world.sites()));
    run.SetUp(site, !world.IsUp(site));
    if (dice.OneIn(2) && !world.SitesUp().empty()) run.config.coordinator = world.SitesUp().front();
  } else if (dice.OneIn(3)) {
    run.Tick();
  } else if (!run.network.empty()) {
    run.network.erase(run.network.begin() +
                      static_cast<std::ptrdiff_t>(dice.Below(run.network.size())));
  }
}

struct Totals {
  std::size_t victims = 0;
  std::size_t passes = 0;
  std::size_t phantoms = 0;
};

void RunSchedule(Method method, bool semaphores, std::uint64_t seed, Totals& totals) {
  Dice dice(seed);
  World world = RandomWorld(dice, semaphores);
  Simulation run(world, method);
  run.config.victim = static_cast<VictimPolicy>(dice.Below(kVictimPolicyWords.size()));
  run.config.confirm = !dice.OneIn(8);
  run.config.coordinator = static_cast<SiteId>(dice.Below(world.sites()));
  run.through_bytes = dice.OneIn(64);
  run.victims_keep_holds = dice.OneIn(3);
  const bool lossy = dice.OneIn(2);
  const std::size_t pace = 1 + dice.Below(12);

  for (std::size_t steps = 6 + dice.Below(54); steps > 0; --steps) {
    ActAsUser(world, dice);
    run.React();
    if (lossy && dice.OneIn(2)) Disturb(world, run, dice);
    for (std::size_t left = dice.Below(pace); left > 0 && !run.network.empty(); --left) {
      const std::size_t index = dice.Below(run.network.size());
      if (dice.OneIn(16)) run.network.push_back(run.network[index]);
      run.Deliver(index);
    }
  }

  // Where nothing was lost no tick may be needed, and otherwise one.
  if (lossy) {
    for (SiteId site = 0; site < world.sites(); ++site) run.SetUp(site, true);
    run.DeliverAll();
    run.Tick();
    run.StartAll();
  }
  for (int left = 100; left > 0 && !run.network.empty(); --left) {
    run.Deliver(dice.Below(run.network.size()));
  }
  run.DeliverAll();
  if (world.HasCycle()) throw std::logic_error("a deadlock was missed");
  totals.victims += run.victims.size();
  totals.passes += run.passes;
  totals.phantoms += run.phantoms;
}

// Applies the scheme until it has nothing to say. A wounded transaction that is running learns of
// it only when it next acts, as a connection does.
void Judge(World& world, Method method, std::set<TxnId>& aborted) {
  for (bool again = true; std::exchange(again, false);) {
    for (const Queue& queue : world.queues()) {
      const auto edges = AllEdges(queue);
      for (const Sentence& sentence : Prevent(queue, method)) {
        const WaitEdge& edge = sentence.reason;
        const bool wounds = method == Method::kWoundWait;
        // Those ahead at a semaphore make no edge, and one that wants too many permits is its own.
        const bool stands = IsSemaphore(queue) || std::ranges::count(edges, edge) != 0;
        const bool in_order = sentence.cause == Cause::kDeadlock
                                  ? edge.waiter == edge.blocker
                                  : (edge.waiter < edge.blocker) == wounds;
        if (!stands || !in_order || sentence.txn != std::max(edge.waiter, edge.blocker)) {
          throw std::logic_error("a sentence without its reason");
        }
        again |= world.txn(sentence.txn).waits > 0;
        aborted.insert(sentence.txn);
        world.LeaveAll(sentence.txn, false);
      }
    }
  }
}

// Each transaction runs its script again after each abort, until it commits.
void RunPreventedSchedule(Method method, bool semaphores, std::uint64_t seed, Totals& totals) {
  Dice dice(seed);
  World world = RandomWorld(dice, semaphores);
  struct Script {
    std::vector<std::pair<std::size_t, Mode>> requests;
    std::size_t next = 0;
  };
  std::map<TxnId, Script> running;
  for (TxnId id = 1; id <= world.txns(); ++id) {
    for (std::size_t left = 1 + dice.Below(4); left > 0; --left) {
      const Mode mode = dice.AnyMode();
      const std::size_t queue = dice.Below(world.queues().size());
      auto& requests = running[id].requests;
      // One that needs more permits than there are could never commit.
      if (!semaphores || std::ranges::count(requests, queue, &std::pair<std::size_t, Mode>::first) <
                             world.MostHolds(queue))
        requests.emplace_back(queue, mode);
    }
  }
  std::set<TxnId> aborted;
  for (int steps = 0; !running.empty(); ++steps) {
    if (steps == 100'000) throw std::logic_error("a transaction never committed");
    auto& [id, script] =
        *std::next(running.begin(), static_cast<std::ptrdiff_t>(dice.Below(running.size())));
    const bool waits = world.txn(id).waits > 0;
    if (aborted.erase(id) != 0) {
      ++totals.victims;
      world.LeaveAll(id, true);
      script.next = 0;
    } else if (script.next < script.requests.size() && (!waits || dice.OneIn(4))) {
      const auto [queue, mode] = script.requests[script.next++];
      world.Ask(id, queue, mode);
    } else if (!waits) {
      world.LeaveAll(id, true);
      running.erase(TxnId{id});
    }
    if (world.TakeNewEdges().empty()) continue;
    Judge(world, method, aborted);
    if (world.HasCycle()) throw std::logic_error("a cycle formed");
  }
}

void RunSchedules(Method method, bool semaphores) {
  const std::uint64_t first = environment::Seed();
  const std::uint64_t count = environment::Schedules(semaphores ? 1500 : 10000);
  const auto run = IsDetector(method) ? RunSchedule : RunPreventedSchedule;
  Totals totals;
  for (std::uint64_t seed = first; seed < first + count; ++seed) {
    ASSERT_NO_THROW(run(method, semaphores, seed, totals)) << "LOCKGRAPH_SEED=" << seed;
  }
  std::cout << Word(method) << ": " << count << " schedules, " << totals.victims << " aborts, "
            << totals.passes << " passes, " << totals.phantoms << " phantoms\n";
  EXPECT_GE(totals.victims, count / 10);
}

class Schedules : public ::testing::TestWithParam<Method> {};

TEST_P(Schedules, SatisfyTheOracle) { RunSchedules(GetParam(), false); }
TEST_P(Schedules, WithSemaphoresSatisfyTheOracle) { RunSchedules(GetParam(), true); }

INSTANTIATE_TEST_SUITE_P(Each, Schedules,
                         ::testing::Values(Method::kEdgeChasing, Method::kCentralized,
                                           Method::kPathPushing, Method::kWaitDie,
                                           Method::kWoundWait),
                         MethodName);

}  // namespace
}  // namespace lockgraph::testing
