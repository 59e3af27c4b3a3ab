#include "protocol/dining.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "core/error.h"
#include "core/flat.h"

namespace lockgraph::protocol {
namespace {

// Only for a half without the fork.
ForkNote LatestNote(const Diner& diner, const HalfEdge& half) {
  if (half.token) return {Kind::kFork, half.edge, half.moves, diner.rank.clock};
  return {Kind::kForkRequest, half.edge, half.moves + 1, diner.rank.clock};
}

}  // namespace

HalfEdge LayHalf(Diner& diner, std::int64_t edge, Rank neighbour) {
  const bool yields = YieldsTo(diner.rank, neighbour);
  if (!yields) ++diner.missing;
  return {.edge = edge, .fork = yields, .token = !yields};
}

void DropHalf(Diner& diner, const HalfEdge& half) {
  if (!half.fork) --diner.missing;
  if (half.fork && half.token) --diner.owed;
}

void BecomeHungry(Diner& diner) {
  diner.appetite = Appetite::kHungry;
  EatIfAble(diner);
}

void FinishMeal(Diner& diner) { diner.appetite = Appetite::kThinking; }

void EatIfAble(Diner& diner) {
  if (diner.appetite != Appetite::kHungry || diner.missing > 0) return;
  diner.appetite = Appetite::kEating;
  ++diner.meals;
  // No neighbour has eaten since it sent its fork, so this passes them all.
  diner.rank.clock = std::max(diner.rank.clock, diner.heard_clock) + 1;
}

ForkNotes SendDue(Diner& diner, HalfEdge& half) {
  ForkNotes notes;
  if (half.token && IsDirty(diner, half) && diner.appetite != Appetite::kEating) {
    half.fork = false;
    ++half.moves;
    ++diner.missing;
    --diner.owed;
    half.unheard = true;
    notes.fork = LatestNote(diner, half);
  }
  if (half.token && !half.fork && diner.appetite == Appetite::kHungry) {
    half.token = false;
    half.unheard = true;
    notes.request = LatestNote(diner, half);
  }
  return notes;
}

ForkNotes Receive(Diner& diner, HalfEdge& half, const ForkNote& note) {
  if (note.edge != half.edge) return {};
  const bool asks = note.kind == Kind::kForkRequest;
  // Whoever asks has sent the fork, so a request that overtakes it brings it along.
  const std::int64_t moves_made = asks ? note.move - 1 : note.move;
  if (!half.fork && !half.token && moves_made == half.moves + 1) {
    half.fork = true;
    half.moves = moves_made;
    half.dirty_from = diner.meals + 1;
    half.unheard = false;
    --diner.missing;
    diner.heard_clock = std::max(diner.heard_clock, note.clock);
    EatIfAble(diner);
  }
  if (asks && half.fork && !half.token && moves_made == half.moves) {
    half.token = true;
    ++diner.owed;
  }
  return SendDue(diner, half);
}

std::optional<ForkNote> Unheard(const Diner& diner, const HalfEdge& half) {
  return half.unheard ? std::optional(LatestNote(diner, half)) : std::nullopt;
}

void Acknowledge(const Diner& diner, HalfEdge& half, const ForkNote& note) {
  if (Unheard(diner, half) == note) half.unheard = false;
}

Envelope EncodeFork(const ForkMessage& message, SiteId source, SiteId target) {
  const ForkNote& note = message.note;
  const std::string packed = flat::PackFields(message.sender, message.receiver, note.edge,
                                              note.move, note.clock, message.host);
  return {note.kind, source, target, packed};
}

ForkMessage DecodeFork(const Envelope& envelope) {
  ForkMessage message = {.note = {.kind = envelope.kind}};
  ForkNote& note = message.note;
  flat::UnpackFields(envelope.bytes, message.sender, message.receiver, note.edge, note.move,
                     note.clock, message.host);
  if (!IsForkKind(note.kind) || note.move < 1 || note.move > kMaxForkCount || note.clock < 0 ||
      note.clock > kMaxForkCount) {
    Fail(Cause::kInvalid, "a philosopher's message is malformed, or of another version");
  }
  return message;
}

std::string BodyJson(const ForkMessage& message) {
  const auto quoted = [](const std::string& name) {
    return nlohmann::json(name).dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
  };
  return Concat(R"({"sender":)", quoted(message.sender), R"(,"receiver":)",
                quoted(message.receiver), R"(,"move":)", message.note.move, "}");
}

}  // namespace lockgraph::protocol
