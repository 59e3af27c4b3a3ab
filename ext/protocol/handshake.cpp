#include "protocol/handshake.h"

#include <algorithm>

#include "core/flat.h"
#include "core/limits.h"

namespace lockgraph::protocol {
namespace {

void EnterRound(EdgeEnd& end, std::int64_t round, std::int64_t edge) {
  DropHalf(end.diner, end.half);
  ++end.diner.missing;
  end.half = {.edge = edge};
  end.handshake.round = round;
  end.handshake.offered = false;
  end.handshake.laid = false;
}

}  // namespace

void SeekTwin(EdgeEnd& end, std::int64_t edge) {
  end.handshake = {.id = end.handshake.id, .yields_on_tie = end.handshake.yields_on_tie};
  EnterRound(end, 1, edge);
}

void LoseTwin(EdgeEnd& end, std::int64_t edge) {
  SeekTwin(end, edge);
  end.handshake.lost = true;
}

void BeginRound(EdgeEnd& end, std::int64_t edge) { EnterRound(end, end.handshake.round + 1, edge); }

void Hear(EdgeEnd& end, const wire::EdgeReport& report, std::int64_t edge) {
  Handshake& handshake = end.handshake;
  if (report.from != handshake.their_id) {
    SeekTwin(end, edge);
    handshake.their_id = report.from;
  }
  if (report.to == 0 || report.round <= handshake.their_round) return;
  handshake.their_round = report.round;
  handshake.their_rank = {report.clock, report.seat};
  if (report.round > handshake.round) EnterRound(end, report.round, edge);
}

ForkNotes Advance(EdgeEnd& end) {
  auto& [diner, half, handshake] = end;
  if (!handshake.offered && diner.appetite != Appetite::kEating) {
    handshake.offered = true;
    handshake.rank = diner.rank;
  }
  if (handshake.offered && !handshake.laid && handshake.their_round == handshake.round) {
    Rank theirs = handshake.their_rank;
    if (theirs == diner.rank) theirs.seat += handshake.yields_on_tie ? 1 : -1;
    DropHalf(diner, half);
    half = LayHalf(diner, half.edge, theirs);
    handshake.laid = true;
    EatIfAble(diner);
  }
  return SendDue(diner, half);
}

wire::EdgeReport ReportOf(const EdgeEnd& end) {
  const Handshake& handshake = end.handshake;
  const ForkNote note = Unheard(end.diner, end.half).value_or(ForkNote());
  return {.from = handshake.id,
          .to = handshake.their_id,
          .round = handshake.offered ? handshake.round : 0,
          .clock = handshake.rank.clock,
          .seat = handshake.rank.seat,
          .asks = note.kind == Kind::kForkRequest,
          .move = note.move,
          .note_clock = note.clock};
}

void CheckReport(const wire::EdgeReport& report) {
  for (const std::string* name : {&report.sender, &report.receiver}) {
    flat::Require(!name->empty() && name->size() <= kMaxLabelBytes);
  }
  for (const std::int64_t count :
       {report.round, report.clock, report.seat, report.move, report.note_clock}) {
    flat::Require(count >= 0 && count <= kMaxForkCount);
  }
  flat::Require(report.gone || report.from != 0);
}

bool IsFor(const Handshake& handshake, const wire::EdgeReport& report) {
  if (!report.gone) return report.to == 0 || report.to == handshake.id;
  return handshake.their_id != 0 ? report.from == handshake.their_id
                                 : report.to == handshake.id && !handshake.lost;
}

std::optional<ForkNote> NoteIn(const EdgeEnd& end, const wire::EdgeReport& report) {
  if (!end.handshake.laid || report.round != end.handshake.round || report.move == 0)
    return std::nullopt;
  return ForkNote{report.asks ? Kind::kForkRequest : Kind::kFork, end.half.edge, report.move,
                  report.note_clock};
}

}  // namespace lockgraph::protocol
