#include "space/turns.h"

#include "table/queues.h"

namespace lockgraph::space {
namespace {

// Needs the slot's latch.
const Request* NewestTurn(Session& session, std::string_view name) {
  const Request* last = table::RequestsOf(session, session.own()).Last();
  const bool is_turn = last != nullptr && last->scope == Scope::kFileLock && last->count == 1 &&
                       session[last->resource].name() == name;
  return is_turn && session.own().abort_cause == Cause::kNone ? last : nullptr;
}

bool IsAwaited(Session& session, const Request& turn, bool with_notice) {
  const Resource& resource = session[turn.resource];
  return table::Latched(session, PartitionOf(session.header(), resource).latch, [&] {
    const Request* next = Waiters(session, resource).First();
    if (next == nullptr) return false;
    const Slot* sleeper = session.Find(session[next->txn].sleeper);
    if (with_notice && sleeper != nullptr) session.Ring(*sleeper);
    return true;
  });
}

}  // namespace

bool Park(Session& session, std::string_view name, std::int64_t until_ns, Parking parking) {
  const Slot& slot = session.slot();
  const bool parked = table::Latched(session, slot.latch, [&] {
    const Request* turn = NewestTurn(session, name);
    if (turn == nullptr) return false;
    if (parking != Parking::kAlways &&
        (session.own().request_count != 1 ||
         !IsAwaited(session, *turn, parking == Parking::kIfAwaitedWithNotice))) {
      return false;
    }
    slot.parked_until_ns = until_ns;
    slot.given_up = turn->id;
    return true;
  });
  session.WakeSleepers();
  return parked;
}

bool Unpark(Session& session, std::string_view name) {
  const Slot& slot = session.slot();
  return table::Latched(session, slot.latch, [&] {
    const Request* turn = NewestTurn(session, name);
    if (turn == nullptr || slot.given_up != turn->id) return false;
    slot.given_up = 0;
    slot.parked_until_ns = 0;
    return true;
  });
}

}  // namespace lockgraph::space
