// Two halves on different hosts, whose channel breaks and whose philosophers come and go.

#include "protocol/handshake.h"

#include <gtest/gtest.h>

#include <array>
#include <deque>
#include <random>
#include <utility>

namespace lockgraph::protocol {
namespace {

class TwoHosts {
 public:
  explicit TwoHosts(std::uint64_t seed) : random_(seed) {
    for (const std::size_t side : {0U, 1U}) Replace(side);
  }

  void TakeRandomStep() {
    const std::size_t side = random_() % 2;
    const std::uint64_t choice = random_() % 100;
    if (choice < 25) return Report(side);
    if (choice < 60) return Deliver(side);
    if (choice < 90) return ChangeAppetite(side);
    if (choice < 94) return GiveUp(side);
    if (choice < 97) return Replace(side);
    for (Side& each : sides_) {
      each.inbox.clear();
      each.news = true;
    }
  }

  void ChangeAppetite(std::size_t side) {
    Step(side, [](EdgeEnd& end) {
      if (end.diner.appetite == Appetite::kEating) return FinishMeal(end.diner);
      BecomeHungry(end.diner);
    });
  }

  void Settle() {
    for (int turn = 0; turn < 20; ++turn) {
      for (const std::size_t side : {0U, 1U}) {
        while (!sides_.at(side).inbox.empty()) Deliver(side);
        Report(side);
      }
    }
  }

  // Two new halves can each pair with the other's predecessor. The user is told, and declares the
  // conflict again.
  void DeclareAgainIfBothAreLost() {
    if (!end(0).handshake.lost || !end(1).handshake.lost) return;
    Step(0, [&](EdgeEnd& end) {
      end.handshake.id = static_cast<std::uint64_t>(++numbers_);
      SeekTwin(end, ++numbers_);
    });
  }

  [[nodiscard]] const EdgeEnd& end(std::size_t side) const { return sides_.at(side).end; }
  [[nodiscard]] bool Eats(std::size_t side) const {
    return end(side).diner.appetite == Appetite::kEating;
  }

 private:
  struct Side {
    EdgeEnd end;
    bool news = false;
    std::deque<wire::EdgeReport> inbox;
  };

  template <typename Rule>
  void Step(std::size_t side, Rule&& rule) {
    Side& it = sides_.at(side);
    const EdgeEnd before = it.end;
    rule(it.end);
    Advance(it.end);
    it.news |=
        it.end.handshake != before.handshake || (it.end.half.unheard && it.end.half != before.half);
  }

  // Few different ranks, so that they are often equal.
  Rank FreshRank() { return {.seat = static_cast<std::int64_t>(random_() % 2)}; }

  // As after a reboot. The newcomer may have eaten elsewhere before it declares the conflict.
  void Replace(std::size_t side) {
    Step(side, [&](EdgeEnd& end) {
      end = {
          .diner = {.rank = FreshRank(), .missing = 1},
          .handshake = {.id = static_cast<std::uint64_t>(++numbers_), .yields_on_tie = side == 0}};
      end.diner.rank.clock = static_cast<std::int64_t>(random_() % 2 * (random_() % 20));
      SeekTwin(end, ++numbers_);
    });
  }

  void GiveUp(std::size_t side) {
    if (end(side).diner.appetite != Appetite::kHungry) return;
    Step(side, [&](EdgeEnd& end) {
      FinishMeal(end.diner);
      end.diner.rank = FreshRank();
      BeginRound(end, ++numbers_);
    });
  }

  void Report(std::size_t side) {
    Side& it = sides_.at(side);
    if (std::exchange(it.news, false) && !it.end.handshake.lost) {
      sides_.at(1 - side).inbox.push_back(ReportOf(it.end));
    }
  }

  void Deliver(std::size_t side) {
    Side& it = sides_.at(side);
    if (it.inbox.empty()) return;
    const wire::EdgeReport report = it.inbox.front();
    it.inbox.pop_front();
    if (!IsFor(it.end.handshake, report)) {
      if (report.gone) return;
      return sides_.at(1 - side).inbox.push_back(
          {.from = report.to, .to = report.from, .gone = true});
    }
    if (report.gone) return Step(side, [&](EdgeEnd& end) { LoseTwin(end, ++numbers_); });
    Step(side, [&](EdgeEnd& end) { Hear(end, report, ++numbers_); });
    if (const auto note = NoteIn(it.end, report)) {
      Step(side, [&](EdgeEnd& end) { Receive(end.diner, end.half, *note); });
    }
  }

  std::mt19937_64 random_;
  std::array<Side, 2> sides_;
  std::int64_t numbers_ = 0;
};

TEST(Handshake, NeverTwoEatAndOneForkRemains) {
  for (std::uint64_t seed = 1; seed <= 5000; ++seed) {
    TwoHosts hosts(seed);
    for (int step = 0; step < 200; ++step) {
      hosts.TakeRandomStep();
      ASSERT_FALSE(hosts.Eats(0) && hosts.Eats(1)) << "seed " << seed;
    }
    hosts.Settle();
    hosts.DeclareAgainIfBothAreLost();
    hosts.Settle();
    for (int meal = 0; meal < 3; ++meal) {
      for (const std::size_t side : {0U, 1U}) {
        if (hosts.Eats(side)) hosts.ChangeAppetite(side);
      }
      hosts.Settle();
    }
    ASSERT_NE(hosts.end(0).half.fork, hosts.end(1).half.fork) << "seed " << seed;
    for (const std::size_t side : {0U, 1U}) {
      ASSERT_EQ(hosts.end(side).diner.appetite, Appetite::kThinking) << "seed " << seed;
    }
  }
}

}  // namespace
}  // namespace lockgraph::protocol
