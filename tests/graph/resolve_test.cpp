#include "graph/resolve.h"

#include <gmock/gmock.h>

#include <map>
#include <set>

#include "environment.h"
#include "graph/dot.h"
#include "graph/queues.h"

namespace lockgraph::testing {
namespace {

using ::testing::Contains;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;

constexpr VictimPolicy kYoungest = VictimPolicy::kYoungest;

// Removes victims, then reorders, then rescans, until nothing changes. Returns the victims.
std::vector<TxnId> Settle(std::vector<Queue>& queues, VictimPolicy policy = kYoungest) {
  std::vector<TxnId> lost;
  for (std::size_t before = 0, now = 1; before != now;) {
    before = now;
    for (const graph::Victim& victim : graph::ChooseVictims(queues, policy)) {
      lost.push_back(victim.node);
      ++now;
      const auto is_victim = [&](const QueueEntry& entry) { return entry.node == victim.node; };
      for (Queue& queue : queues) {
        std::erase_if(queue.holders, is_victim);
        std::erase_if(queue.waiters, is_victim);
      }
    }
    for (const graph::NewOrder& order : graph::Reorder(queues)) {
      std::ranges::sort(queues[order.queue].waiters, {}, [&](const QueueEntry& entry) {
        return std::ranges::find(order.waiters, entry.id);
      });
    }
    std::ranges::for_each(queues, Rescan);
  }
  return lost;
}

std::vector<Queue> Wake(std::size_t size) {
  std::vector<Queue> queues(size);
  for (std::size_t at = 0; at < size; ++at) {
    queues[at].holders = {Entry(2 * at + 1, at + 1)};
    queues[at].waiters = {Entry(2 * at + 2, (at + 1) % size + 1)};
  }
  return queues;
}

TEST(Resolve, AHardCycleAndASoftOneCostOneVictim) {
  auto queues = Play("2?b:S 1?c 3?c:IX 3?b 2?c:IS 1?b:IX");
  EXPECT_THAT(Settle(queues), ElementsAre(2));
  EXPECT_THAT(graph::FindGroups(queues, kYoungest), IsEmpty());
}

TEST(Resolve, TheYoungestIsSparedWhereAnotherVictimBreaksItsCycle) {
  auto queues = Play("1?a:S 2?c 3?c:S 3?a:S 1?c 2?a");
  EXPECT_THAT(Settle(queues), ElementsAre(2));
}

TEST(Resolve, SoftCyclesAreUndoneInOneReordering) {
  auto queues = Play("2?b 3?b 4?a:S 1?a 3?a:S 1?b:IS 4?b:S");
  const auto groups = graph::FindGroups(queues, kYoungest);
  ASSERT_EQ(groups.size(), 1);
  EXPECT_EQ(groups[0].victim, 0);
  EXPECT_THAT(groups[0].members, ElementsAre(1, 3, 4));
  EXPECT_THAT(Settle(queues), IsEmpty());
  EXPECT_THAT(graph::FindGroups(queues, kYoungest), IsEmpty());
}

TEST(Resolve, ABystanderSurvives) {
  auto queues = Play("1?a 2?b 3?c 4?d 1?d 1?b 2?c 3?a");
  EXPECT_THAT(graph::FindGroups(queues, kYoungest).at(0).path, ElementsAre(3, 1, 2));
  EXPECT_THAT(Settle(queues), ElementsAre(3));
}

TEST(Resolve, ANodeIsRankedByItsNewestWait) {
  auto queues = Play("1?a 2?b 3?c 2?a 1?b 2?c");
  queues[2].waiters[0].key.priority = 5;
  EXPECT_THAT(Settle(queues, VictimPolicy::kLowestPriority), ElementsAre(1));
}

TEST(Resolve, VictimsAndGroupsMatchTheirDefinitions) {
  std::mt19937_64 random(environment::Seed());
  for (int round = 0; round < 3000; ++round) {
    const auto queues = RandomQueues(random, true);
    const auto edges = AllEdges(queues);
    const auto victims = graph::ChooseVictims(queues, kYoungest);
    auto victim = victims.begin();
    std::set<TxnId> spared;
    std::map<TxnId, std::vector<TxnId>> groups;
    for (TxnId node = 1; node < 20; ++node) {
      for (TxnId first = 1; first <= node; ++first) {
        if (Distance(edges, node, first) == 0 || Distance(edges, first, node) == 0) continue;
        groups[first].push_back(node);
        break;
      }
      spared.insert(node);
      auto among = edges;
      std::erase_if(among,
                    [&](const auto& edge) { return !edge.hard || !spared.contains(edge.waiter); });
      const std::size_t length = Distance(among, node, node);
      if (length == 0) continue;
      spared.erase(node);
      ASSERT_TRUE(victim != victims.end() && victim->node == node) << round;
      ASSERT_EQ(victim->cycle.size(), length) << round;
      TxnId at = node;
      for (const WaitEdge& edge : (victim++)->cycle) {
        ASSERT_THAT(among, Contains(edge)) << round;
        ASSERT_EQ(std::exchange(at, edge.blocker), edge.waiter) << round;
      }
    }
    ASSERT_TRUE(victim == victims.end()) << round;
    const auto found = graph::FindGroups(queues, kYoungest);
    ASSERT_EQ(found.size(), groups.size()) << round;
    for (const auto& group : found) ASSERT_EQ(group.members, groups[group.members[0]]) << round;
  }
}

TEST(Reorder, LeavesNoCycleAndTurnsOnlyEdgesThatWouldCloseOne) {
  std::mt19937_64 random(environment::Seed());
  std::size_t turned = 0;
  for (int round = 0; round < 10000; ++round) {
    auto queues = RandomQueues(random, false);
    if (!graph::ChooseVictims(queues, kYoungest).empty()) continue;
    const auto before = AllEdges(queues);
    for (const graph::NewOrder& order : graph::Reorder(queues)) {
      ASSERT_EQ(order.waiters.size(), queues[order.queue].waiters.size());
      std::ranges::sort(queues[order.queue].waiters, {}, [&](const QueueEntry& entry) {
        return std::ranges::find(order.waiters, entry.id);
      });
    }
    ASSERT_THAT(graph::FindGroups(queues, kYoungest), IsEmpty()) << round;
    auto kept = AllEdges(queues);
    std::erase_if(kept, [&](const auto& edge) { return std::ranges::count(before, edge) == 0; });
    for (const WaitEdge& edge : before) {
      if (std::ranges::count(kept, edge) != 0) continue;
      ++turned;
      ASSERT_NE(Distance(kept, edge.blocker, edge.waiter), 0) << round;
    }
  }
  EXPECT_GT(turned, 100);
}

// These sizes would overflow the stack with recursion, or run for hours in quadratic time.
TEST(Scale, ALongRingCostsOneVictim) {
  const auto victims = graph::ChooseVictims(Wake(200'000), kYoungest);
  ASSERT_EQ(victims.size(), 1);
  EXPECT_EQ(victims[0].node, 200'000);
  EXPECT_EQ(victims[0].cycle.size(), 200'000);
}

TEST(Scale, OfManyUpgradersOnlyTheOldestSurvives) {
  constexpr std::size_t kCount = 30'000;
  std::vector<Queue> queues(1);
  for (TxnId txn = 1; txn <= kCount; ++txn) {
    queues[0].holders.push_back(Entry(txn, txn, Mode::kS));
    queues[0].waiters.push_back(Entry(kCount + txn, txn));
  }
  const auto victims = graph::ChooseVictims(queues, kYoungest);
  ASSERT_EQ(victims.size(), kCount - 1);
  EXPECT_EQ(victims[0].node, 2);
}

TEST(Scale, OneReaderPassesALongQueue) {
  constexpr std::size_t kCount = 30'000;
  auto queues = Play("1?a:S 2?b 1?b");
  for (TxnId txn = 10; txn < kCount; ++txn) queues[0].waiters.push_back(Entry(txn, txn));
  queues[0].waiters.push_back(Entry(kCount, 2, Mode::kS));
  const auto orders = graph::Reorder(queues);
  ASSERT_EQ(orders.size(), 1);
  EXPECT_EQ(orders[0].waiters[0], kCount);
  EXPECT_TRUE(std::is_sorted(orders[0].waiters.begin() + 1, orders[0].waiters.end()));
}

TEST(PlainGraph, FindsLoopsAndRingsAndSkipsTheRest) {
  const std::vector<graph::Arc> arcs = {{0, 0}, {1, 2}, {2, 3}, {3, 1}, {3, 1}, {3, 2}, {4, 1}};
  const auto groups = graph::FindGroups(6, arcs);
  ASSERT_EQ(groups.size(), 2);
  EXPECT_THAT(groups[0].path, ElementsAre(0));
  EXPECT_THAT(groups[1].members, ElementsAre(1, 2, 3));
  EXPECT_THAT(groups[1].path, ElementsAre(3, 2));
  EXPECT_THAT(graph::FindGroups(0, {}), IsEmpty());
}

TEST(PlainGraph, TakesARingOfAMillion) {
  constexpr std::size_t kCount = 1'000'000;
  std::vector<graph::Arc> arcs;
  for (std::size_t node = 0; node < kCount; ++node) arcs.push_back({node, (node + 1) % kCount});
  EXPECT_EQ(graph::FindGroups(kCount, arcs).at(0).path.size(), kCount);
}

TEST(Dot, KeepsTextAsText) {
  EXPECT_EQ(graph::DotString("a\"\\N&lt;\n"), R"("a\"\\N&amp;lt;\\x0a")");
}

TEST(Dot, MarksSoftEdgesCyclesAndVictims) {
  const graph::Names names = {[](TxnId node) { return "T" + std::to_string(node); }, {}};
  const std::string dot = graph::WaitGraphDot(Play("1?a 2?b 1?b 2?a 3?a:S"), kYoungest, names);
  EXPECT_THAT(dot, HasSubstr(R"-("T1" -> "T2" [label="b (X)", color=red];)-"));
  EXPECT_THAT(dot, HasSubstr(R"-("T3" -> "T2" [label="a (S)", style=dashed];)-"));
  EXPECT_THAT(dot, HasSubstr(R"("T2" [label="T2", color=red, style=filled)"));
  EXPECT_THAT(dot, HasSubstr(R"("T1" [label="T1", color=red];)"));
}

}  // namespace
}  // namespace lockgraph::testing
