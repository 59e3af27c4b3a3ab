#include <gmock/gmock.h>

#include "core/error.h"
#include "core/prevention.h"
#include "environment.h"
#include "graph/queues.h"
#include "protocol/codec.h"
#include "simulator/simulation.h"

namespace lockgraph::testing {
namespace {

using protocol::Kind;
using ::testing::ElementsAre;
using ::testing::IsEmpty;

constexpr std::array kDetectors = {Method::kCentralized, Method::kPathPushing,
                                   Method::kEdgeChasing};

// Each holds a name at its home and waits for the next older one, which is the worst order for
// path pushing. Nobody has looked for the cycle yet.
World RingWorld(std::size_t sites, std::size_t txns) {
  const std::size_t names = (txns + sites - 1) / sites;
  World world(sites, names, txns);
  const auto queue = [&](TxnId id) { return (id - 1) % sites * names + (id - 1) / sites; };
  for (TxnId id = 1; id <= txns; ++id) world.Ask(id, queue(id), Mode::kX);
  for (TxnId id = 1; id <= txns; ++id) world.Ask(id, queue(id == 1 ? txns : id - 1), Mode::kX);
  world.TakeNewEdges();
  return world;
}

// What follows when transaction 2's request, at site 0, is the one that closed the ring.
void CloseRing(Simulation& run, Method method) {
  if (method == Method::kPathPushing) {
    run.StartAll();
  } else {
    run.Start(0, 2);
  }
  run.DeliverAll();
}

// Steps as in Play(), with each name at a site of its own, and no messages yet.
World Spread(const std::string& steps) {
  World world(5, 1, 9);
  std::istringstream words(steps);
  for (std::string word; words >> word;) {
    world.Ask(static_cast<TxnId>(word[0] - '0'), static_cast<std::size_t>(word[2] - 'a'),
              word.size() > 3 ? ParseMode(word.substr(4)).value() : Mode::kX);
  }
  return world;
}

class Detectors : public ::testing::TestWithParam<Method> {
 protected:
  static std::vector<TxnId> Victims(const std::string& steps) {
    World world = Spread(steps);
    Simulation run(world, GetParam());
    run.React();
    run.DeliverAll();
    EXPECT_FALSE(world.HasCycle());
    return run.victims;
  }
};

TEST_P(Detectors, KeepToTheirMessageBounds) {
  for (std::size_t sites = 2; sites <= 64; ++sites) {
    World world = RingWorld(sites, sites);
    Simulation run(world, GetParam());
    run.config.coordinator = 1;
    CloseRing(run, GetParam());
    EXPECT_THAT(run.victims, ElementsAre(sites));
    const std::size_t bound = GetParam() == Method::kCentralized   ? 2 * sites
                              : GetParam() == Method::kPathPushing ? sites * (sites - 1) / 2
                                                                   : sites;
    EXPECT_LE(run.SearchMessages(), bound) << sites;
    EXPECT_LE(run.Sent(Kind::kConfirm) + run.Sent(Kind::kAbort), sites);
    EXPECT_EQ(run.Sent(Kind::kRetry), 0);
  }
}

TEST_P(Detectors, BreakACycleOfAThousand) {
  World world = RingWorld(8, 1000);
  Simulation run(world, GetParam());
  // The youngest, whose path is the one that gets round.
  run.Start(6, 1000);
  run.DeliverAll();
  EXPECT_THAT(run.victims, ElementsAre(1000));
}

TEST_P(Detectors, FindTheSecondOfTwoOverlappingCycles) {
  EXPECT_THAT(Victims("1?a 3?b:S 4?b:S 2?c 3?c:S 4?c:S 2?a 1?b"),
              ::testing::UnorderedElementsAre(3, 4));
}

TEST_P(Detectors, LoseOneVictimWhereItIsOnBothCycles) {
  EXPECT_THAT(Victims("1?a 2?b:S 3?b:S 4?c 2?c:S 3?c:S 4?a 1?b"), ElementsAre(4));
}

TEST_P(Detectors, FollowEveryWaitOfATransaction) {
  EXPECT_THAT(Victims("1?a 2?b 3?c 4?d 1?d 1?b 2?c 3?a"), ElementsAre(3));
}

TEST_P(Detectors, UndoASoftCycleWithNoVictim) {
  EXPECT_THAT(Victims("1?a:S 2?b 3?a 2?a:S 1?b"), IsEmpty());
}

TEST_P(Detectors, AbortOnAStaleEdgeOnlyWithoutConfirmation) {
  for (const bool confirm : {false, true}) {
    World world = Spread("1?c 1?a 2?b 2?a");
    world.txn(1).key.priority = -1;
    Simulation run(world, GetParam());
    run.config = {VictimPolicy::kLowestPriority, confirm, 2};
    // Word that 2 waits for 1 is still on its way when 1 lets go, and then waits for 2.
    run.React();
    world.Leave(1, 0, true);
    world.Ask(1, 1, Mode::kX);
    run.DeliverAll();
    EXPECT_EQ(run.phantoms, confirm ? 0 : 1);
    EXPECT_EQ(run.victims.size(), run.phantoms);
  }
}

TEST_P(Detectors, RefuseOrSurviveDamagedMessages) {
  std::mt19937_64 random(environment::Seed());
  World world = RingWorld(3, 3);
  Simulation run(world, GetParam());
  const protocol::Namer names = {[](TxnId) { return "\xff"; }, [](SiteId) { return "s"; }};
  for (run.StartAll(); !run.network.empty(); run.Deliver(0)) {
    const protocol::Envelope sound = Encode(run.network.front());
    EXPECT_EQ(Encode(Decode(sound)).bytes, sound.bytes);
    for (std::size_t size = 0; size < sound.bytes.size(); ++size) {
      protocol::Envelope damaged = sound;
      damaged.bytes[size] = static_cast<char>(random());
      try {
        EXPECT_EQ(BodyJson(Decode(damaged), names).front(), '{');
      } catch (const Error& error) {
        EXPECT_EQ(error.cause(), Cause::kInvalid);
      }
      damaged.bytes.resize(size);
      EXPECT_THROW(Decode(damaged), Error);
    }
  }
  EXPECT_THROW(protocol::DecodeState(std::string(1'000'000, '\x91')), Error);
}

INSTANTIATE_TEST_SUITE_P(Each, Detectors, ::testing::ValuesIn(kDetectors), MethodName);

TEST(DetectorState, StaysBoundedAndEmptiesWhenIdle) {
  World world = RingWorld(2, 2);
  WorldView view(world, 0);
  protocol::DetectorState state;
  protocol::Output out;
  const protocol::Config config;
  protocol::Detector detector(0, state, view, config, out);
  for (std::size_t round = 0; round < 2 * protocol::kMaxVisits; ++round) {
    detector.Start(Method::kEdgeChasing, 2);
  }
  EXPECT_EQ(state.visits.size(), protocol::kMaxVisits);
  detector.Tick();
  detector.Tick();
  EXPECT_THAT(state.visits, IsEmpty());
}

TEST(Prevention, AbortsAWaitOnAnotherTransactionOfTheSameNode) {
  Queue queue = Play("1?a 2?a")[0];
  queue.waiters[0].node = 1;
  queue.waiters[0].key = queue.holders[0].key;
  for (const Method method : {Method::kWaitDie, Method::kWoundWait}) {
    const auto sentences = Prevent(queue, method);
    ASSERT_EQ(sentences.size(), 1);
    EXPECT_EQ(sentences[0].txn, 2);
    EXPECT_EQ(sentences[0].cause, Cause::kDeadlock);
  }
}

TEST(Prevention, TakesAPlainModeInASemaphoresQueueForOnePermit) {
  Queue queue = Play("1?a 2?a 3?a")[0];
  queue.waiters[0].mode = PermitMode(2);
  queue.holders.clear();
  const auto sentences = Prevent(queue, Method::kWaitDie);
  ASSERT_EQ(sentences.size(), 1);
  EXPECT_EQ(sentences[0].txn, 3);
  EXPECT_EQ(sentences[0].cause, Cause::kDied);
}

// Prints the table in docs/deadlocks.md.
TEST(Scaling, DISABLED_Table) {
  std::cout << "| sites | detector | messages | at the busiest site | edges carried |\n";
  for (const std::size_t sites : {2U, 4U, 16U, 64U, 256U, 1000U}) {
    for (const Method method : kDetectors) {
      World world = RingWorld(sites, sites);
      Simulation run(world, method);
      run.config.coordinator = 1;
      CloseRing(run, method);
      EXPECT_THAT(run.victims, ElementsAre(sites));
      std::cout << "| " << sites << " | " << Word(method) << " | " << run.SearchMessages() << " | "
                << run.BusiestSite() << " | " << run.entries_sent << " |\n";
    }
  }
}

}  // namespace
}  // namespace lockgraph::testing
