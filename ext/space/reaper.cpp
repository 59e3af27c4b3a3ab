#include "space/reaper.h"

#include <unordered_set>

#include "os/failure_point.h"
#include "space/endings.h"
#include "space/hosts.h"
#include "space/in_doubt.h"
#include "space/remote.h"
#include "space/sleeper.h"
#include "space/turns.h"
#include "table/queues.h"
#include "table/txns.h"

namespace lockgraph::space {
namespace {

// Time for the owner of a lost lease to come back and be told.
constexpr std::int64_t kLostLeaseKeptNs = 3600 * os::kSecondNs;

// Each costs a system call.
constexpr std::size_t kHoldersCheckedInTick = 32;

constexpr std::array kSetters = {&table::Settings::manual_detect, &table::Settings::manual_delivery,
                                 &table::Settings::unconfirmed};

bool ReapSlot(Session& session, const Slot& slot) {
  if (!session.TakeOver(slot)) return false;
  try {
    os::FailurePoint("reap.taken_over");
    if (slot.txn.id != 0) session.Count(Stat::kReaped);
    EndConnection(session, slot);
  } catch (...) {
    session.Rollback();
    slot.process = table::kAbandonedSlot;
    throw;
  }
  slot.process = table::kFreeSlot;
  return true;
}

bool DropGivenUp(Session& session, const Slot& slot) {
  const table::Wait* wait = table::WaitsOf(session, slot.txn).Last();
  // A connection looks after its own deadline.
  if (wait != nullptr && &slot != &session.slot()) {
    const Request& request = session[wait->request];
    if (!request.mirror) table::GiveUpIfOverdue(session, request);
  }
  if (slot.given_up == 0) return false;
  return table::WithTxnLatch(session, slot.txn, [&] {
    const RequestId given_up = slot.given_up;
    if (given_up == 0 || (&slot != &session.slot() && IsParked(slot))) return false;
    DropGivenUpRequest(session, slot);
    return true;
  });
}

bool ExpireLease(Session& session, const Txn& txn) {
  if (txn.ttl_ns == 0) return false;
  const std::int64_t overdue_ns = IsProxy(txn)
                                      ? os::BootNs() - HostAt(session, txn.host).keep_until_ns
                                      : os::MonotonicNs() - txn.expires_ns;
  if (overdue_ns < 0) return false;
  if (IsPrepared(txn)) {
    LetGo(session, txn);
    return true;
  }
  if (IsProxy(txn)) {
    if (txn.request_count != 0) session.Count(Stat::kLeasesLost);
    DoChore(session, txn, table::Chore::kEnd);
    return true;
  }
  if (txn.abort_cause == Cause::kNone) {
    Abort(session, txn, Cause::kLeaseLost,
          Concat("was not renewed within its ", txn.ttl_ns / os::kMillisecondNs, " ms"));
    return true;
  }
  if (overdue_ns < kLostLeaseKeptNs) return false;
  DoChore(session, txn, table::Chore::kEnd);
  return true;
}

}  // namespace

void EndConnection(Session& session, const Slot& slot) {
  for (const Txn& named : table::NamedTxnsOf(session, &slot)) {
    if (IsPrepared(named)) {
      LetGo(session, named);
    } else {
      DoChore(session, named, table::Chore::kEnd);
    }
  }
  const table::Settings& settings = session.header().settings;
  for (const auto setter : kSetters) {
    if (settings.*setter != session.RefOf(slot)) continue;
    // What the setting held back is now due.
    session.header().unsettled = true;
    session.Set(settings.*setter, {});
  }
  const auto& agent = session.header().cluster.agent;
  if (agent == session.RefOf(slot)) session.Set(agent, {});
  if (slot.txn.id != 0) DoChore(session, slot.txn, table::Chore::kEnd);
  session.Commit();
}

bool ReapIfGone(Session& session, const Txn& txn) {
  if (txn.mirror_count != 0 && ExpireTrust(session)) return true;
  const Slot* owner = session.Find(txn.owner);
  if (owner == nullptr) return ExpireLease(session, txn);
  return ReapSlot(session, *owner) ||
         (txn.kind == TxnKind::kConnection && DropGivenUp(session, *owner));
}

void ReapBlockers(Session& session, TxnId waiter, RequestId wait) {
  // A dead connection's `detect = manual` keeps a request waiting just as its holds would.
  ReapDeadSetters(session);
  if (session.header().unsettled) Settle(session);
  for (std::uint32_t hops = 0;; session.CountHop(hops)) {
    const Txn* txn = table::FindTxn(session, waiter);
    const Request* request = txn != nullptr ? table::FindWait(session, *txn, wait) : nullptr;
    if (request == nullptr) return;
    if (IsPermit(request->mode()) && !request->mirror) {
      const Resource& resource = session[request->resource];
      const table::Key key(session.header(), resource.site, resource.name());
      if (ReapAtSemaphore(session, key, kHoldersCheckedInTick)) continue;
      return;
    }
    const Request* blocker =
        FirstBlocker(session, session[request->resource], *txn, request->mode(), request);
    if (blocker == nullptr || !ReapIfGone(session, session[blocker->txn])) return;
  }
}

bool ReapAtSemaphore(Session& session, const table::Key& key, std::size_t most) {
  std::vector<const Txn*> suspects;
  table::Latched(session, key.partition.latch, [&] {
    const Resource* resource = FindResource(session, key);
    if (resource == nullptr) return;
    for (const Request& hold : Holders(session, *resource)) suspects.push_back(&session[hold.txn]);
    const Request* first = Waiters(session, *resource).First();
    if (first == nullptr && suspects.size() < PermitsOf(ModeInUse(session, *resource)))
      suspects.clear();
    if (suspects.size() > most) {
      const auto tick = static_cast<std::size_t>(os::MonotonicNs() / kFrontTickNs);
      const auto start = static_cast<std::ptrdiff_t>(tick * most % suspects.size());
      std::rotate(suspects.begin(), suspects.begin() + start, suspects.end());
      suspects.resize(most);
    }
    if (first != nullptr) suspects.push_back(&session[first->txn]);
  });
  return std::ranges::any_of(suspects, [&](const Txn* txn) { return ReapIfGone(session, *txn); });
}

void ReapDeadSetters(Session& session) {
  for (const auto setter : kSetters) {
    if (const Slot* slot = session.Find(session.header().settings.*setter))
      ReapSlot(session, *slot);
  }
}

bool ReapAll(Session& session) {
  // The kernel is asked before the latch is taken, and once for each process.
  std::vector<const Slot*> suspects;
  std::unordered_set<std::uint64_t> alive = {table::kFreeSlot};
  for (std::uint32_t index = 0; index < session.SlotCount(); ++index) {
    const Slot& slot = session.SlotAt(index);
    const std::uint64_t process = slot.process;
    if (!alive.contains(process) && session.file().IsAlive(process)) alive.insert(process);
    if (!alive.contains(process) || slot.given_up != 0) suspects.push_back(&slot);
  }
  return UnderGraphLatch(session, [&] {
    bool reaped = IsTied(session) && ExpireTrust(session);
    for (const Slot* slot : suspects) {
      reaped |= ReapSlot(session, *slot) || (slot->txn.id != 0 && DropGivenUp(session, *slot));
    }
    for (const Txn& txn : table::NamedTxnsOf(session, nullptr)) reaped |= ExpireLease(session, txn);
    return reaped;
  });
}

}  // namespace lockgraph::space
