// Random schedules. LOCKGRAPH_SCHEDULES sets how many; schedule n has the seed LOCKGRAPH_SEED + n,
// so a failure can be replayed alone.

#include <gtest/gtest.h>

#include <algorithm>
#include <random>

#include "core/error.h"
#include "dining/party.h"
#include "environment.h"

namespace lockgraph::testing {
namespace {

class Evening {
 public:
  explicit Evening(std::uint64_t seed) : random_(seed), party_(2 + Below(7)) {
    const std::size_t density = 1 + Below(4);
    for (std::size_t a = 0; a < size(); ++a) {
      for (std::size_t b = 0; b < a; ++b) {
        if (Below(4) < density) party_.Join(a, b);
      }
    }
  }

  std::string Run() {
    for (int step = 0; step < 300; ++step) {
      Below(3) == 0 ? ActAsUser() : ActAsNetwork();
      if (Below(25) == 0) ChangeGraph();
      if (std::string fault = party_.Fault(); !fault.empty()) return fault;
    }
    return FeedEveryone();
  }

 private:
  std::size_t Below(std::size_t bound) { return random_() % bound; }
  [[nodiscard]] std::size_t size() const { return party_.diners.size(); }

  void ActAsUser() {
    const std::size_t who = Below(size());
    if (party_.Is(who, Appetite::kThinking)) {
      party_.Request(who);
    } else if (party_.Is(who, Appetite::kEating)) {
      party_.Release(who);
    }
  }

  void ActAsNetwork() {
    if (party_.ends.empty()) return;
    if (const std::size_t end = Below(party_.ends.size()); party_.ends[end].offer) {
      party_.LayEnd(end);
    } else if (party_.IsOrphan(end)) {
      party_.DropEnd(end);
    } else if (Below(2) == 0) {
      party_.Repeat(end);
    }
    auto& flights = party_.flights;
    if (flights.empty()) return;
    std::swap(flights[Below(flights.size())], flights.back());
    const Party::Flight flight = flights.back();
    const bool doubled = Below(8) == 0;
    const bool lost = Below(8) == 0;
    if (!doubled) flights.pop_back();
    if (!lost) party_.Deliver(flight, Below(8) != 0);
  }

  // A new edge, or a death: the philosopher comes back at once to its neighbours, eating or not.
  void ChangeGraph() {
    const std::size_t a = Below(size());
    const std::size_t b = Below(size());
    if (a != b) {
      if (!party_.Is(a, Appetite::kEating) && !party_.Is(b, Appetite::kEating)) party_.Offer(a, b);
      return;
    }
    std::vector<std::size_t> neighbours;
    for (std::size_t end = 0; end < party_.ends.size(); ++end) {
      if (party_.ends[end].owner == a && party_.ends[end].half && party_.ends[end ^ 1].half) {
        neighbours.push_back(party_.ends[end ^ 1].owner);
      }
    }
    party_.Reseat(a);
    for (const std::size_t neighbour : neighbours) party_.Join(a, neighbour);
  }

  // Everyone asks again as soon as it has eaten, and still nobody waits for more rounds than there
  // are philosophers.
  std::string FeedEveryone() {
    const std::vector<Diner> before = party_.diners;
    for (std::size_t round = 0; round <= size(); ++round) {
      for (std::size_t who = 0; who < size(); ++who) {
        if (party_.Is(who, Appetite::kEating)) party_.Release(who);
        if (party_.Is(who, Appetite::kThinking)) party_.Request(who);
      }
      party_.Settle();
      if (std::string fault = party_.Fault(); !fault.empty()) return fault;
    }
    for (std::size_t who = 0; who < size(); ++who) {
      if (party_.diners[who].meals == before[who].meals) return "a philosopher starves";
    }
    return "";
  }

  std::mt19937_64 random_;
  Party party_;
};

TEST(Dining, RandomSchedulesAreSafeAndFeedEveryone) {
  const std::uint64_t first = environment::Seed();
  const std::uint64_t count = environment::Schedules(3000);
  for (std::uint64_t seed = first; seed < first + count; ++seed) {
    ASSERT_EQ(Evening(seed).Run(), "") << "seed " << seed;
  }
}

Party CompleteGraph(std::size_t count) {
  Party party(count);
  for (std::size_t a = 0; a < count; ++a) {
    for (std::size_t b = 0; b < a; ++b) party.Join(a, b);
  }
  return party;
}

// The messages that it takes for these to ask together and each eat once.
std::int64_t CostOfMeals(Party& party, std::vector<std::size_t> hungry) {
  const std::int64_t before = party.sent;
  for (const std::size_t who : hungry) party.Request(who);
  for (std::size_t left = hungry.size(); left > 0; --left) {
    party.Settle();
    const auto eater = std::ranges::find_if(
        hungry, [&](std::size_t who) { return party.Is(who, Appetite::kEating); });
    if (eater == hungry.end()) return -1;
    party.Release(*eater);
  }
  return party.sent - before;
}

TEST(Dining, MessagesFollowTheContendersAndNotTheTable) {
  for (const std::size_t count : {6U, 20U, 200U}) {
    Party party = CompleteGraph(count);
    EXPECT_EQ(CostOfMeals(party, {count - 1}), 2 * count - 2);
    EXPECT_EQ(CostOfMeals(party, {count - 1}), 0);
    CostOfMeals(party, {1, 2, 3});
    for (const std::size_t who : {1U, 2U, 3U}) CostOfMeals(party, {who});
    for (const std::size_t who : {1U, 2U, 3U}) EXPECT_EQ(CostOfMeals(party, {who}), 4) << count;
  }
}

TEST(Dining, ANoteForAnEarlierEdgeDoesNothing) {
  Diner diner = {.rank = {.seat = 2}};
  HalfEdge half = protocol::LayHalf(diner, 8, {.seat = 1});
  protocol::BecomeHungry(diner);
  protocol::SendDue(diner, half);
  protocol::Receive(diner, half, {protocol::Kind::kFork, 7, 1, 0});
  EXPECT_EQ(diner.appetite, Appetite::kHungry);
  protocol::Receive(diner, half, {protocol::Kind::kFork, 8, 1, 0});
  EXPECT_EQ(diner.appetite, Appetite::kEating);
}

TEST(Dining, MessagesSurviveEncodingAndCutOnesAreRefused) {
  const protocol::ForkMessage message = {
      std::string("a\0b", 3), "\xff", {protocol::Kind::kForkRequest, 7, 3, 9}};
  protocol::Envelope envelope = protocol::EncodeFork(message, 1, 2);
  const protocol::ForkMessage decoded = protocol::DecodeFork(envelope);
  EXPECT_EQ(decoded.sender, message.sender);
  EXPECT_EQ(decoded.receiver, message.receiver);
  EXPECT_EQ(decoded.note, message.note);
  while (!envelope.bytes.empty()) {
    envelope.bytes.pop_back();
    EXPECT_THROW(protocol::DecodeFork(envelope), Error);
  }
}

}  // namespace
}  // namespace lockgraph::testing
