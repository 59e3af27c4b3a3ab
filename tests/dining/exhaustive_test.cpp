// Every state that three philosophers can reach, over any number of meals.
//
// The network keeps every note, and may deliver any of them at any time, again and again or never.
// That covers delay, reordering, duplication and loss. States that differ only in how high the
// counters have climbed are one state, which makes their number finite.

#include <gtest/gtest.h>

#include <algorithm>
#include <deque>
#include <unordered_map>

#include "dining/party.h"

namespace lockgraph::testing {
namespace {

using Edges = std::vector<std::pair<std::size_t, std::size_t>>;

// All the notes that an end can have sent for the fork's last three moves. Older ones are stale in
// the same way as the oldest of these.
std::vector<Party::Flight> NotesEverSent(const Party& party, std::size_t end) {
  const HalfEdge& half = *party.ends[end].half;
  const std::int64_t clock = party.diners[party.ends[end].owner].rank.clock;
  std::vector<Party::Flight> notes;
  const auto add = [&](protocol::Kind kind, std::int64_t move) {
    if (move > 0) notes.push_back({end ^ 1, {kind, half.edge, move, clock}});
  };
  const std::int64_t last_given = half.fork ? half.moves - 1 : half.moves;
  if (half.fork || !half.token) add(protocol::Kind::kForkRequest, last_given + 1);
  add(protocol::Kind::kFork, last_given);
  add(protocol::Kind::kForkRequest, last_given - 1);
  add(protocol::Kind::kFork, last_given - 2);
  return notes;
}

// Clocks decide nothing once the edges are laid, so they are left out.
std::uint64_t Fingerprint(const Party& party) {
  std::uint64_t key = 0;
  for (const Diner& diner : party.diners) key = key * 3 + static_cast<unsigned>(diner.appetite);
  for (std::size_t end = 0; end < party.ends.size(); ++end) {
    const HalfEdge& half = *party.ends[end].half;
    const bool dirty = protocol::IsDirty(party.diners[party.ends[end].owner], half);
    const bool ahead = half.moves > party.ends[end ^ 1].half->moves;
    for (const bool bit : {bool{half.fork}, bool{half.token}, dirty, ahead})
      key = key * 2 + (bit ? 1 : 0);
  }
  return key;
}

class StateSpace {
 public:
  explicit StateSpace(const Edges& edges) {
    Party start(3);
    for (const auto& [a, b] : edges) start.Join(a, b);
    // Three meals each, so that there are stale notes of every kind from the first state on.
    for (std::size_t meal = 0; meal < 9; ++meal) {
      start.Request(2 - meal % 3);
      start.Settle();
      start.Release(2 - meal % 3);
    }
    Add(start);
    for (std::size_t state = 0; state < states_.size() && fault_.empty(); ++state) Expand(state);
  }

  [[nodiscard]] const std::string& fault() const { return fault_; }
  [[nodiscard]] std::size_t size() const { return states_.size(); }

  // Whether `who` can stay hungry for ever, though meals end and notes get through in the end.
  // That takes a dead end, or a loop of states on which no such step stays due without being taken.
  [[nodiscard]] bool CanStarve(std::size_t who) const {
    std::vector<bool> left(size());
    for (std::size_t state = 0; state < size(); ++state) {
      left[state] = states_[state].Is(who, Appetite::kHungry);
    }
    // Keeps the states from which each duty can be met, or be not due, without leaving the set.
    for (std::vector<bool> before; before != left;) {
      before = left;
      for (unsigned duty = 0; duty < kDuties; ++duty) left = AbleToMeet(duty, left);
    }
    return std::ranges::count(left, true) > 0;
  }

 private:
  // One for each philosopher's release, then one for each end's delivery.
  static constexpr unsigned kDuties = 3 + 6;
  static constexpr unsigned kNoDuty = kDuties;
  struct Step {
    std::size_t to;
    unsigned duty;
  };

  std::size_t Add(Party party) {
    if (fault_.empty()) fault_ = party.Fault();
    const auto [found, added] = numbers_.emplace(Fingerprint(party), size());
    party.flights.clear();
    if (added) states_.push_back(std::move(party));
    return found->second;
  }

  void Expand(std::size_t state) {
    const Party& party = states_[state];
    std::vector<Step>& steps = steps_.emplace_back();
    for (unsigned who = 0; who < 3; ++who) {
      if (party.Is(who, Appetite::kHungry)) continue;
      const bool eating = party.Is(who, Appetite::kEating);
      Party next = party;
      eating ? next.Release(who) : next.Request(who);
      steps.push_back({Add(std::move(next)), eating ? who : kNoDuty});
    }
    for (unsigned end = 0; end < party.ends.size(); ++end) {
      const Party::End& from = party.ends[end];
      const auto repeated = protocol::Unheard(party.diners[from.owner], *from.half);
      for (const Party::Flight& flight : NotesEverSent(party, end)) {
        Party next = party;
        next.Deliver(flight, false);
        const std::size_t to = Add(std::move(next));
        if (to != state) steps.push_back({to, flight.note == repeated ? 3 + end : kNoDuty});
      }
    }
  }

  [[nodiscard]] std::vector<bool> AbleToMeet(unsigned duty, const std::vector<bool>& within) const {
    std::vector<bool> able(size());
    for (bool grew = true; grew;) {
      grew = false;
      for (std::size_t state = size(); state-- > 0;) {
        if (able[state] || !within[state]) continue;
        const auto meets = [&](const Step& step) {
          return within[step.to] && (step.duty == duty || able[step.to]);
        };
        able[state] = std::ranges::count(steps_[state], duty, &Step::duty) == 0 ||
                      std::ranges::any_of(steps_[state], meets);
        grew |= able[state];
      }
    }
    return able;
  }

  std::deque<Party> states_;
  std::vector<std::vector<Step>> steps_;
  std::unordered_map<std::uint64_t, std::size_t> numbers_;
  std::string fault_;
};

TEST(Dining, EveryStateOfThreeIsSafeAndNobodyCanStarve) {
  for (const Edges& edges : {Edges{{0, 1}}, Edges{{0, 1}, {1, 2}}, Edges{{0, 1}, {1, 2}, {0, 2}}}) {
    const StateSpace space(edges);
    ASSERT_EQ(space.fault(), "") << edges.size() << " edges";
    for (std::size_t who = 0; who < 3; ++who) {
      EXPECT_FALSE(space.CanStarve(who)) << who << " with " << edges.size() << " edges";
    }
    std::cout << edges.size() << " edges: " << space.size() << " states\n";
  }
}

}  // namespace
}  // namespace lockgraph::testing
