#include "lock/turns.h"

#include "lock/asking.h"
#include "lock/endings.h"
#include "lock/graph_latch.h"
#include "lock/reaper.h"
#include "lock/sites.h"
#include "table/queues.h"
#include "table/txns.h"

namespace lockgraph::lock {
namespace {

// Needs the slot's latch.
const Request* FindTurn(Session& session, std::string_view name) {
  if (session.own().abort.cause != Cause::kNone) return nullptr;
  const Request* turn =
      table::FindNewest(session, session.own(), Scope::kFileLock,
                        [&](const Request& each) { return session[each.resource].name() == name; });
  return turn != nullptr && turn->count == 1 && !turn->wait ? turn : nullptr;
}

bool IsAwaited(Session& session, const Request& turn, bool with_notice) {
  const Resource& resource = session[turn.resource];
  return table::Latched(session, PartitionOf(session.header(), resource).latch, [&] {
    const Request* next = Waiters(session, resource).First();
    if (next == nullptr) return false;
    const Slot* sleeper = session.Find(session[next->txn].sleeper);
    if (with_notice && sleeper != nullptr) session.Wake(*sleeper);
    return true;
  });
}

// Returns whether the name is left with no holder.
bool DropParkedHolder(const GraphLatched& latched, const table::Key& key) {
  const Txn* holder = nullptr;
  RequestId hold = 0;
  std::size_t holds = 0;
  table::Latched(latched, key.partition.latch, [&] {
    const Resource* resource = FindResource(latched, key);
    if (resource == nullptr) return;
    for (const Request& each : Holders(latched, *resource)) {
      holder = &latched[each.txn];
      hold = each.id;
      ++holds;
    }
  });
  if (holder == nullptr) return true;
  if (holds != 1 || holder->kind != TxnKind::kConnection) return false;
  const Slot& slot = latched[holder->owner];
  return table::Latched(latched, slot.latch, [&] {
    if (slot.given_up != hold) return false;
    DropGivenUpRequest(latched, slot);
    return true;
  });
}

}  // namespace

bool CannotBeAwaited(Session& session) {
  const Txn& own = session.own();
  return UnderGraphLatch(session, [&](const GraphLatched& /*latched*/) {
    return own.request_count == 0 && !own.graph.leader && own.graph.followers.empty();
  });
}

bool Park(Session& session, std::string_view name, std::int64_t until_ns, Parking parking) {
  const Slot& slot = session.slot();
  const bool parked = table::Latched(session, slot.latch, [&] {
    if (parking != Parking::kAlways && session.own().request_count != 1) return false;
    const Request* turn = FindTurn(session, name);
    if (turn == nullptr || slot.given_up != 0) return false;
    if (parking != Parking::kAlways &&
        !IsAwaited(session, *turn, parking == Parking::kIfAwaitedWithNotice)) {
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
    const Request* turn = slot.given_up != 0 ? FindTurn(session, name) : nullptr;
    if (turn == nullptr || slot.given_up != turn->id) return false;
    slot.given_up = 0;
    slot.parked_until_ns = 0;
    return true;
  });
}

bool SeizeTurn(Session& session, std::string_view name) {
  TakeBackGivenUp(session);
  const LockSpec lock = {name, {}, Mode::kX, Scope::kFileLock};
  const table::Key key(session.header(), kLocalSite, name);
  return UnderGraphLatch(session, [&](const GraphLatched& latched) {
    if (session.own().abort.cause != Cause::kNone || !IsUp(session, kLocalSite)) return false;
    ReapInTheWay(latched, session.own(), lock);
    {
      const Collect no_grants_yet(session.postponed_grants);
      if (!DropParkedHolder(latched, key)) return false;
    }
    // A failure from here on must not leave the waiters with no holder.
    const bool was_unsettled = session.header().unsettled;
    session.header().unsettled = true;
    const table::Answer answer = table::Latched(session, session.slot().latch, [&] {
      return table::Latched(session, key.partition.latch, [&] {
        // A name with no waiters can be taken without the graph latch.
        const Resource* resource = FindResource(session, key);
        if (resource != nullptr && !resource->holders.empty()) return table::Answer();
        return Ask(session, session.own(), key, lock.mode, lock.scope, table::Reach::kQueueFirst);
      });
    });
    const bool granted = answer.outcome == table::Outcome::kGranted;
    // The new edges end at a node that waits for nothing, unless it is joined.
    if (granted && !session.own().graph.leader && session.own().graph.followers.empty()) {
      session.header().unsettled = was_unsettled;
    }
    return granted;
  });
}

}  // namespace lockgraph::lock
