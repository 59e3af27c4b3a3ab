#include "lock/short_turns.h"

#include "lock/sites.h"
#include "table/requests.h"

namespace lockgraph::lock {
namespace {

// One that stays away longer would leave the name idle for more than a hand-over takes.
constexpr std::int64_t kStraightBackNs = 20 * os::kMicrosecondNs;

// Needs the slot's latch. With nothing else held or joined, a kept hold is on no cycle.
const Request* OnlyHold(Session& session) {
  const Txn& own = session.own();
  if (own.request_count != 1 || own.abort.cause != Cause::kNone || own.graph.leader ||
      !own.graph.followers.empty()) {
    return nullptr;
  }
  const Request* hold = table::RequestsOf(session, own, Scope::kConnection).First();
  const bool fits = hold != nullptr && !hold->wait && hold->count == 1 &&
                    hold->mode() == Mode::kX && session[hold->resource].site == kLocalSite;
  return fits ? hold : nullptr;
}

}  // namespace

bool CameStraightBack(const Session& session) {
  return os::MonotonicNs() - session.turn.released_ns < kStraightBackNs;
}

void BeginTurn(Session& session) {
  if (table::Latched(session, session.slot().latch, [&] { return OnlyHold(session) != nullptr; })) {
    session.turn.ends_ns = os::DeadlineAfter(session.turn.length_ns);
  }
}

bool KeepForTurn(Session& session) {
  ShortTurn& turn = session.turn;
  const Slot& slot = session.slot();
  turn.released_ns = os::MonotonicNs();
  if (turn.released_ns >= turn.ends_ns) return false;
  const bool kept = table::Latched(session, slot.latch, [&] {
    const Request* hold = OnlyHold(session);
    if (hold == nullptr || slot.given_up != 0) return false;
    const Resource& resource = session[hold->resource];
    const table::Partition& partition = PartitionOf(session.header(), resource);
    return table::Latched(session, partition.latch, [&] {
      const Request* next = Waiters(session, resource).First();
      if (next == nullptr || !HasTokens(session, partition)) return false;
      ++partition.requests;
      session.Set(hold->token, ++partition.last_token);
      // The next in line must learn when to take a hold that is kept and left.
      if (slot.parked_until_ns != turn.ends_ns) {
        slot.parked_until_ns = turn.ends_ns;
        if (const Slot* sleeper = session.Find(session[next->txn].sleeper)) session.Wake(*sleeper);
      }
      slot.given_up = turn.kept = hold->id;
      return true;
    });
  });
  session.WakeSleepers();
  return kept;
}

Token ResumeTurn(Session& session, const LockSpec& lock) {
  const Slot& slot = session.slot();
  if (slot.given_up != session.turn.kept || lock.scope != Scope::kConnection ||
      lock.mode != Mode::kX || lock.site.id != kLocalSite) {
    return 0;
  }
  return table::Latched(session, slot.latch, [&]() -> Token {
    const Request* hold = OnlyHold(session);
    if (hold == nullptr || hold->id != slot.given_up) return 0;
    const Resource& resource = session[hold->resource];
    const table::Partition& partition = PartitionOf(session.header(), resource);
    return table::Latched(session, partition.latch, [&]() -> Token {
      if (resource.name() != lock.name || !IsUp(session, kLocalSite) ||
          hold->token <= session.header().token_floor) {
        return 0;
      }
      slot.given_up = 0;
      return hold->token;
    });
  });
}

std::int64_t TurnLeftNs(const GraphLatched& latched, const Resource& resource) {
  const Request* hold = latched.Find(resource.holders.first);
  const Slot* slot = hold != nullptr ? latched.Find(latched[hold->txn].owner) : nullptr;
  const std::int64_t ends_ns = slot != nullptr ? slot->parked_until_ns.load() : 0;
  if (ends_ns == 0) return 0;
  const std::int64_t left_ns = ends_ns - os::MonotonicNs();
  if (left_ns > 0) return left_ns <= kLongestShortTurnNs ? left_ns : 0;
  // It ended only after the caller had looked for it.
  return slot->given_up == hold->id ? 1 : 0;
}

}  // namespace lockgraph::lock
