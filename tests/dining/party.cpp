#include "dining/party.h"

#include <utility>

namespace lockgraph::testing {

Party::Party(std::size_t count) : diners(count) {
  for (Diner& diner : diners) diner.rank.seat = ++last_seat_;
}

std::size_t Party::Offer(std::size_t a, std::size_t b) {
  ends.push_back({a, std::nullopt, diners[b].rank});
  ends.push_back({b, std::nullopt, diners[a].rank});
  // An end that is not laid yet counts as a fork that is missing.
  ++diners[a].missing;
  ++diners[b].missing;
  return ends.size() - 2;
}

void Party::LayEnd(std::size_t end) {
  End& it = ends[end];
  Diner& diner = diners[it.owner];
  --diner.missing;
  it.half = protocol::LayHalf(diner, static_cast<std::int64_t>(end / 2), *it.offer);
  it.offer.reset();
  protocol::EatIfAble(diner);
  Send(end, protocol::SendDue(diner, *it.half));
}

void Party::Join(std::size_t a, std::size_t b) {
  const std::size_t end = Offer(a, b);
  LayEnd(end);
  LayEnd(end + 1);
}

void Party::Reseat(std::size_t who) {
  for (End& end : ends) {
    if (end.owner == who) end = {who};
  }
  diners[who] = {.rank = {.seat = ++last_seat_}, .meals = diners[who].meals};
}

bool Party::IsOrphan(std::size_t end) const {
  return ends[end].half && !ends[end ^ 1].half && !ends[end ^ 1].offer;
}

void Party::DropEnd(std::size_t end) {
  Diner& diner = diners[ends[end].owner];
  protocol::DropHalf(diner, *ends[end].half);
  ends[end].half.reset();
  protocol::EatIfAble(diner);
}

void Party::Send(std::size_t from_end, const protocol::ForkNotes& notes) {
  for (const auto& note : {notes.fork, notes.request}) {
    if (!note) continue;
    flights.push_back({from_end ^ 1, *note});
    ++sent;
  }
}

void Party::SendAllDue(std::size_t who) {
  for (std::size_t end = 0; end < ends.size() && protocol::HasWork(diners[who]); ++end) {
    if (ends[end].owner != who || !ends[end].half) continue;
    Send(end, protocol::SendDue(diners[who], *ends[end].half));
  }
}

void Party::Request(std::size_t who) {
  protocol::BecomeHungry(diners[who]);
  SendAllDue(who);
}

void Party::Release(std::size_t who) {
  protocol::FinishMeal(diners[who]);
  SendAllDue(who);
}

void Party::Deliver(const Flight& flight, bool acknowledge) {
  const auto [end, note] = flight;
  End& to = ends[end];
  End& from = ends[end ^ 1];
  if (!to.half) return;
  Send(end, protocol::Receive(diners[to.owner], *to.half, note));
  if (acknowledge && from.half) protocol::Acknowledge(diners[from.owner], *from.half, note);
}

void Party::Repeat(std::size_t end) {
  if (!ends[end].half) return;
  if (const auto note = protocol::Unheard(diners[ends[end].owner], *ends[end].half)) {
    flights.push_back({end ^ 1, *note});
  }
}

void Party::Settle() {
  for (std::size_t end = 0; end < ends.size(); ++end) {
    if (ends[end].offer) LayEnd(end);
    if (IsOrphan(end)) DropEnd(end);
    Repeat(end);
  }
  while (!flights.empty()) {
    for (const Flight& flight : std::exchange(flights, {})) Deliver(flight, true);
  }
}

std::string Party::EdgeFault(std::size_t end) const {
  const End& a = ends[end];
  const End& b = ends[end + 1];
  if ((!a.half && !a.offer) || (!b.half && !b.offer)) return "";
  if (Is(a.owner, Appetite::kEating) && Is(b.owner, Appetite::kEating)) {
    return "neighbours eat together";
  }
  if (!a.half || !b.half) return "";

  // A fork on its way belongs to the side that has yet to count the move.
  const bool in_flight = a.half->moves != b.half->moves;
  const bool with_a = in_flight ? a.half->moves < b.half->moves : bool{a.half->fork};
  const End& holder = with_a ? a : b;
  const End& other = with_a ? b : a;
  if (other.half->fork || (in_flight && holder.half->fork)) return "a fork is doubled";
  if (in_flight ? !other.half->unheard || other.half->moves != holder.half->moves + 1
                : !holder.half->fork) {
    return "a fork is lost";
  }
  if (holder.half->token && other.half->token) return "a request token is doubled";
  if (!holder.half->token && !other.half->token && !other.half->unheard) {
    return "a request token is lost";
  }
  // Ranks are a total order, so precedence that follows them has no cycle.
  const Diner& diner = diners[holder.owner];
  if (protocol::IsDirty(diner, *holder.half) !=
      protocol::YieldsTo(diner.rank, diners[other.owner].rank)) {
    return "precedence goes against the ranks";
  }
  return "";
}

std::string Party::Fault() const {
  for (std::size_t end = 0; end < ends.size(); end += 2) {
    if (std::string fault = EdgeFault(end); !fault.empty()) return fault;
  }
  return "";
}

}  // namespace lockgraph::testing
