#include "space/turns.h"

#include "space/acquire.h"
#include "space/asking.h"
#include "space/endings.h"
#include "space/sites.h"
#include "table/queues.h"

namespace lockgraph::space {
namespace {

// Needs the slot's latch. What is looked for is nearly always the last.
template <typename Matches>
const Request* FindNewest(Session& session, const Txn& txn, Matches&& matches) {
  const auto requests = table::RequestsOf(session, txn);
  std::uint32_t hops = 0;
  for (const Request* each = requests.Last(); each != nullptr; session.CountHop(hops)) {
    if (matches(*each)) return each;
    each = each != requests.First() ? &session[each->of_txn.prev] : nullptr;
  }
  return nullptr;
}

// Needs the slot's latch.
const Request* FindTurn(Session& session, std::string_view name) {
  if (session.own().abort_cause != Cause::kNone) return nullptr;
  const Request* turn = FindNewest(session, session.own(), [&](const Request& each) {
    return each.scope == Scope::kFileLock && session[each.resource].name() == name;
  });
  return turn != nullptr && turn->count == 1 && !turn->wait ? turn : nullptr;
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

// Needs the graph latch. Returns whether the name is left with no holder.
bool DropParkedHolder(Session& session, const table::Key& key) {
  const Txn* holder = nullptr;
  RequestId hold = 0;
  std::size_t holds = 0;
  table::Latched(session, key.partition.latch, [&] {
    const Resource* resource = FindResource(session, key);
    if (resource == nullptr) return;
    for (const Request& each : Holders(session, *resource)) {
      holder = &session[each.txn];
      hold = each.id;
      ++holds;
    }
  });
  if (holder == nullptr) return true;
  if (holds != 1 || holder->kind != TxnKind::kConnection) return false;
  const Slot& slot = session[holder->owner];
  return table::Latched(session, slot.latch, [&] {
    if (slot.given_up != hold) return false;
    DropGivenUpRequest(session, slot);
    return true;
  });
}

}  // namespace

bool CannotBeAwaited(Session& session) {
  const Txn& own = session.own();
  return UnderGraphLatch(
      session, [&] { return own.request_count == 0 && !own.leader && own.followers.empty(); });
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
  return UnderGraphLatch(session, [&] {
    if (session.own().abort_cause != Cause::kNone || !IsUp(session, kLocalSite)) return false;
    ReapInTheWay(session, session.own(), lock);
    {
      const Collect no_grants_yet(session.postponed_grants);
      if (!DropParkedHolder(session, key)) return false;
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
    if (granted && !session.own().leader && session.own().followers.empty()) {
      session.header().unsettled = was_unsettled;
    }
    return granted;
  });
}

void DropGivenUpRequest(Session& session, const Slot& slot) {
  const RequestId id = slot.given_up;
  if (id == 0) return;
  const auto has_id = [&](const Request& each) { return each.id == id; };
  if (const Request* request = FindNewest(session, slot.txn, has_id))
    DropRequest(session, *request);
  slot.given_up = 0;
  slot.parked_until_ns = 0;
}

}  // namespace lockgraph::space
