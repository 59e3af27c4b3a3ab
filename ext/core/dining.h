#pragma once

// The state of the hygienic philosophers, as plain values. protocol/dining.h has the rules.

#include <cstdint>
#include <string_view>

#include "core/flag.h"

namespace lockgraph {

enum class Appetite : std::uint8_t { kThinking, kHungry, kEating };

constexpr std::string_view Word(Appetite appetite) {
  if (appetite == Appetite::kThinking) return "thinking";
  return appetite == Appetite::kHungry ? "hungry" : "eating";
}

// A place in one total order, which precedence follows along every edge.
struct Rank {
  // A logical clock: a meal sets it past the clocks of all neighbours.
  std::int64_t clock = 0;
  // Unique. Smaller is seated earlier.
  std::int64_t seat = 0;

  bool operator==(const Rank&) const = default;
};

struct Diner {
  Rank rank;
  // The highest clock that has come with a fork.
  std::int64_t heard_clock = 0;
  std::int64_t meals = 0;
  // How many of its forks it lacks, and how many it holds that a neighbour has asked for.
  std::uint32_t missing = 0;
  std::uint32_t owed = 0;
  Appetite appetite = Appetite::kThinking;

  bool operator==(const Diner&) const = default;
};

// What one philosopher knows of one edge.
struct HalfEdge {
  // The same in both halves, and never reused, so that a message for an earlier edge between the
  // same two does nothing.
  std::int64_t edge = 0;
  // How often the fork has changed hands.
  std::int64_t moves = 0;
  // The fork is dirty from this meal on, so that a meal dirties all of them with one store.
  std::int64_t dirty_from = 0;
  Flag fork = false;
  // The request token. With the fork, the neighbour has asked. With neither, this side has.
  Flag token = false;
  // The neighbour may not have had this side's latest note.
  Flag unheard = false;

  bool operator==(const HalfEdge&) const = default;
};

// What a half has agreed with its twin on another host. protocol/handshake.h has the rules.
struct Handshake {
  // Drawn for each half. The twin's is 0 until it has been heard from.
  std::uint64_t id = 0;
  std::uint64_t their_id = 0;
  // The fork is laid anew in each round, from the ranks that the two offer in it.
  std::int64_t round = 1;
  std::int64_t their_round = 0;
  Rank rank;
  Rank their_rank;
  // Decides between equal ranks, and is true in exactly one of the two halves.
  Flag yields_on_tie = false;
  Flag offered = false;
  Flag laid = false;
  // The twin has vanished without a goodbye.
  Flag lost = false;

  bool operator==(const Handshake&) const = default;
};

}  // namespace lockgraph
