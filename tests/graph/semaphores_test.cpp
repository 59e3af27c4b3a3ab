#include <gmock/gmock.h>

#include "environment.h"
#include "graph/queues.h"
#include "graph/resolve.h"

namespace lockgraph::testing {
namespace {

std::vector<TxnId> VictimsAmong(const std::vector<Queue>& queues) {
  std::vector<TxnId> nodes;
  for (const graph::Victim& victim : graph::ChooseVictims(queues, VictimPolicy::kYoungest)) {
    nodes.push_back(victim.node);
  }
  return nodes;
}

std::vector<Queue> RandomSemaphores(std::mt19937_64& random) {
  std::vector<Queue> queues(2 + random() % 4);
  std::vector<std::int64_t> permits(queues.size());
  for (std::int64_t& each : permits) each = static_cast<std::int64_t>(random() % 4);
  const std::uint64_t txns = 2 + random() % 10;
  for (RequestId id = 1, last = 4 + random() % 28; id <= last; ++id) {
    const std::size_t queue = random() % queues.size();
    const Mode mode =
        permits[queue] != 0 ? PermitMode(permits[queue]) : static_cast<Mode>(random() % kModeCount);
    Request(queues[queue], Entry(id, 1 + random() % txns, mode));
  }
  return queues;
}

TEST(Semaphores, ACycleIsADeadlockOnlyOnceTheLastHolderJoinsIt) {
  const std::string cycle = "1?a:permit/2 2?a:permit/2 3?b 1?b 3?a:permit/2";
  EXPECT_THAT(graph::FindGroups(Play(cycle), VictimPolicy::kYoungest), ::testing::IsEmpty());
  EXPECT_THAT(VictimsAmong(Play(cycle + " 2?b")), ::testing::ElementsAre(3));
}

TEST(Semaphores, TheVictimsAreThoseThatCannotBeSpared) {
  std::mt19937_64 random(environment::Seed());
  std::size_t total = 0;
  for (int round = 0; round < 3000; ++round) {
    const std::vector<Queue> queues = RandomSemaphores(random);
    std::set<TxnId> gone = StuckNodes(queues, false);
    std::vector<TxnId> expected;
    for (const TxnId node : std::set(gone)) {
      gone.erase(node);
      if (StuckNodes(queues, false, gone).empty()) continue;
      gone.insert(node);
      expected.push_back(node);
    }
    ASSERT_EQ(VictimsAmong(queues), expected) << round;
    ASSERT_EQ(graph::FindGroups(queues, VictimPolicy::kYoungest).empty(),
              StuckNodes(queues, true).empty())
        << round;
    total += expected.size();
  }
  EXPECT_GT(total, 1000);
}

TEST(Semaphores, ANewOrderFreesEveryoneAndMovesNoPermit) {
  std::mt19937_64 random(environment::Seed());
  std::size_t orders = 0;
  for (int round = 0; round < 10000; ++round) {
    std::vector<Queue> queues = RandomSemaphores(random);
    if (!VictimsAmong(queues).empty()) continue;
    for (const graph::NewOrder& order : graph::Reorder(queues)) {
      ++orders;
      ASSERT_FALSE(IsSemaphore(queues[order.queue])) << round;
      std::ranges::sort(queues[order.queue].waiters, {}, [&](const QueueEntry& entry) {
        return std::ranges::find(order.waiters, entry.id);
      });
    }
    ASSERT_THAT(StuckNodes(queues, true), ::testing::IsEmpty()) << round;
  }
  EXPECT_GT(orders, 10);
}

}  // namespace
}  // namespace lockgraph::testing
