#pragma once

// How two halves on different hosts come to share one fork, when no step can change both.
//
// A half reports its whole state after each change, and again on each new channel. Reports arrive
// in order, and any may be lost or repeated, as the latest implies the earlier ones.
//
// 1. Two halves pair by their ids. Only a report that bears the receiver's id says more than that,
//    so nothing meant for an earlier half can reach its successor.
// 2. In each round, each side offers its rank once, and not during a meal. With both offers it lays
//    its half. Until then the fork counts as missing, so no meal begins and the rank stands still.
// 3. Either side may begin a new round. The other gives up its half as soon as it hears of that.
//
// So whoever lays a round's fork knows that the other will never eat with an earlier one.

#include <optional>

#include "protocol/dining.h"
#include "protocol/wire.h"

namespace lockgraph::protocol {

// One end of such an edge. Where a call takes `edge`, that is a number never used before on this
// host, which makes the notes that are still in its mailbox do nothing.
struct EdgeEnd {
  Diner diner;
  HalfEdge half;
  Handshake handshake;

  bool operator==(const EdgeEnd&) const = default;
};

// After each of these four, call Advance().

// Makes a new half, or a lost one, look for a twin. A new one must count as missing already.
void SeekTwin(EdgeEnd& end, std::int64_t edge);
void LoseTwin(EdgeEnd& end, std::int64_t edge);
// For a philosopher whose rank has changed other than by a meal.
void BeginRound(EdgeEnd& end, std::int64_t edge);
// For a report that IsFor() this half.
void Hear(EdgeEnd& end, const wire::EdgeReport& report, std::int64_t edge);

// Offers the half, lays it and sends its notes, as far as each is due. Call it in place of
// SendDue().
ForkNotes Advance(EdgeEnd& end);

// Fills in all but the names, the site and the table.
wire::EdgeReport ReportOf(const EdgeEnd& end);
// Raises `invalid` for one that no half could have made.
void CheckReport(const wire::EdgeReport& report);
// Where it is not, the sender must be told that its twin is gone, unless it says so itself.
bool IsFor(const Handshake& handshake, const wire::EdgeReport& report);
// What to Receive(), after Hear() and Advance().
std::optional<ForkNote> NoteIn(const EdgeEnd& end, const wire::EdgeReport& report);

}  // namespace lockgraph::protocol
