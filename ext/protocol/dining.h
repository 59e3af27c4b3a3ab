#pragma once

// Chandy and Misra's hygienic philosophers. Each step reads and changes one philosopher and at most
// one of its half edges, and leaves them whole.
//
// Notes may be delayed, reordered, repeated or lost. They are numbered by the fork's moves, and a
// half's latest note implies all its earlier ones, so a carrier need only repeat Unheard() until it
// can call Acknowledge().

#include <cstdint>
#include <optional>
#include <string>

#include "core/dining.h"
#include "protocol/envelope.h"

namespace lockgraph::protocol {

// Far beyond any real count, and far from overflow.
constexpr std::int64_t kMaxForkCount = std::int64_t{1} << 62;

// A fork, or a request for one.
struct ForkNote {
  Kind kind = Kind::kFork;
  std::int64_t edge = 0;
  // The move that it makes or asks for.
  std::int64_t move = 0;
  // The sender's. It stands still until the fork is back.
  std::int64_t clock = 0;

  bool operator==(const ForkNote&) const = default;
};

// What a step sends to the neighbour, in this order.
struct ForkNotes {
  std::optional<ForkNote> fork;
  std::optional<ForkNote> request;
};

constexpr bool YieldsTo(Rank mine, Rank theirs) {
  return mine.clock != theirs.clock ? mine.clock > theirs.clock : mine.seat < theirs.seat;
}
constexpr bool IsDirty(const Diner& diner, const HalfEdge& half) {
  return half.fork && diner.meals >= half.dirty_from;
}

// Each side lays its own half from the other's rank, and the one that yields gets the fork, dirty.
// Neither may begin a meal between telling its rank and laying its half. One that is eating already
// must be the one that yields, as it is to anyone newly seated.
HalfEdge LayHalf(Diner& diner, std::int64_t edge, Rank neighbour);
// For a philosopher that leaves, and for each neighbour once it learns of that.
void DropHalf(Diner& diner, const HalfEdge& half);

// After either, call SendDue() on each half where HasWork().
void BecomeHungry(Diner& diner);
void FinishMeal(Diner& diner);
// Starts the meal of a hungry philosopher that has every fork. Call it after dropping a half.
void EatIfAble(Diner& diner);

constexpr bool HasWork(const Diner& diner) {
  if (diner.appetite == Appetite::kThinking) return diner.owed > 0;
  return diner.appetite == Appetite::kHungry;
}
// Hands over the fork and asks for it, as far as either is due. A second call does nothing.
ForkNotes SendDue(Diner& diner, HalfEdge& half);
ForkNotes Receive(Diner& diner, HalfEdge& half, const ForkNote& note);

std::optional<ForkNote> Unheard(const Diner& diner, const HalfEdge& half);
// The neighbour has received this note from this half.
void Acknowledge(const Diner& diner, HalfEdge& half, const ForkNote& note);

// A note with its address, for the mailbox. Between hosts it travels in a wire::EdgeReport.
struct ForkMessage {
  std::string sender;
  std::string receiver;
  ForkNote note;
  // The sender's, by the receiver's numbers.
  HostId host = kThisHost;
};

constexpr bool IsForkKind(Kind kind) { return kind == Kind::kFork || kind == Kind::kForkRequest; }
Envelope EncodeFork(const ForkMessage& message, SiteId source, SiteId target);
// Raises an error for anything that EncodeFork() could not have made.
ForkMessage DecodeFork(const Envelope& envelope);
// The `body` of lock_messages.
std::string BodyJson(const ForkMessage& message);

}  // namespace lockgraph::protocol
