#include "protocol/pact.h"

#include <algorithm>

#include "core/limits.h"
#include "protocol/flat.h"

namespace lockgraph::protocol {
namespace {

void EnterRound(EdgeEnd& end, std::int64_t round, std::int64_t edge) {
  DropHalf(end.diner, end.half);
  ++end.diner.missing;
  end.half = {.edge = edge};
  end.pact.round = round;
  end.pact.offered = false;
  end.pact.laid = false;
}

}  // namespace

void SeekTwin(EdgeEnd& end, std::int64_t edge) {
  end.pact = {.id = end.pact.id, .yields_on_tie = end.pact.yields_on_tie};
  EnterRound(end, 1, edge);
}

void LoseTwin(EdgeEnd& end, std::int64_t edge) {
  SeekTwin(end, edge);
  end.pact.lost = true;
}

void BeginRound(EdgeEnd& end, std::int64_t edge) { EnterRound(end, end.pact.round + 1, edge); }

void Hear(EdgeEnd& end, const wire::Edge& report, std::int64_t edge) {
  Pact& pact = end.pact;
  if (report.from != pact.their_id) {
    SeekTwin(end, edge);
    pact.their_id = report.from;
  }
  if (report.to == 0 || report.round <= pact.their_round) return;
  pact.their_round = report.round;
  pact.their_rank = {report.clock, report.seat};
  if (report.round > pact.round) EnterRound(end, report.round, edge);
}

ForkNotes Advance(EdgeEnd& end) {
  auto& [diner, half, pact] = end;
  if (!pact.offered && diner.appetite != Appetite::kEating) {
    pact.offered = true;
    pact.rank = diner.rank;
  }
  if (pact.offered && !pact.laid && pact.their_round == pact.round) {
    Rank theirs = pact.their_rank;
    if (theirs == diner.rank) theirs.seat += pact.yields_on_tie ? 1 : -1;
    DropHalf(diner, half);
    half = LayHalf(diner, half.edge, theirs);
    pact.laid = true;
    EatIfAble(diner);
  }
  return Tend(diner, half);
}

wire::Edge ReportOf(const EdgeEnd& end) {
  const Pact& pact = end.pact;
  const ForkNote note = Unheard(end.diner, end.half).value_or(ForkNote());
  return {.from = pact.id,
          .to = pact.their_id,
          .round = pact.offered ? pact.round : 0,
          .clock = pact.rank.clock,
          .seat = pact.rank.seat,
          .asks = note.kind == Kind::kForkRequest,
          .move = note.move,
          .note_clock = note.clock};
}

void CheckReport(const wire::Edge& report) {
  for (const std::string* name : {&report.sender, &report.receiver}) {
    flat::Require(!name->empty() && name->size() <= kMaxLabelBytes);
  }
  for (const std::int64_t count :
       {report.round, report.clock, report.seat, report.move, report.note_clock}) {
    flat::Require(count >= 0 && count <= kMaxForkCount);
  }
  flat::Require(report.gone || report.from != 0);
}

bool IsFor(const Pact& pact, const wire::Edge& report) {
  if (!report.gone) return report.to == 0 || report.to == pact.id;
  return pact.their_id != 0 ? report.from == pact.their_id : report.to == pact.id && !pact.lost;
}

std::optional<ForkNote> NoteIn(const EdgeEnd& end, const wire::Edge& report) {
  if (!end.pact.laid || report.round != end.pact.round || report.move == 0) return std::nullopt;
  return ForkNote{report.asks ? Kind::kForkRequest : Kind::kFork, end.half.edge, report.move,
                  report.note_clock};
}

}  // namespace lockgraph::protocol
