#include "lock/reaper.h"

#include <unordered_set>

#include "lock/endings.h"
#include "lock/graph_latch.h"
#include "lock/hooks.h"
#include "lock/sites.h"
#include "lock/sleeper.h"
#include "os/failure_point.h"
#include "table/queues.h"
#include "table/txns.h"

namespace lockgraph::lock {
namespace {

// Time for the owner of a lost lease to come back and be told.
constexpr std::int64_t kLostLeaseKeptNs = 3600 * os::kSecondNs;

// Each costs a system call.
constexpr std::size_t kHoldersCheckedInTick = 32;

bool IsParked(const Slot& slot) {
  // A container may count time from another start.
  const std::int64_t left_ns = slot.parked_until_ns - os::MonotonicNs();
  return left_ns > 0 && left_ns <= kLongestParkingNs;
}

constexpr std::array kSetters = {&table::Settings::manual_detect, &table::Settings::manual_delivery,
                                 &table::Settings::unconfirmed};

bool ReapSlot(const GraphLatched& latched, const Slot& slot) {
  if (!latched.session().TakeOver(slot)) return false;
  try {
    os::FailurePoint("reap.taken_over");
    if (slot.txn.id != 0) latched.Count(Stat::kReaped);
    EndConnection(latched, slot);
  } catch (...) {
    latched.Rollback();
    slot.process = table::kAbandonedSlot;
    throw;
  }
  slot.process = table::kFreeSlot;
  return true;
}

bool DropGivenUp(const GraphLatched& latched, const Slot& slot) {
  const table::Wait* wait = table::WaitsOf(latched, slot.txn).Last();
  // A connection looks after its own deadline.
  if (wait != nullptr && &slot != &latched.slot()) {
    table::GiveUpIfOverdue(latched, latched[wait->request]);
  }
  if (slot.given_up == 0) return false;
  return table::WithTxnLatch(latched, slot.txn, [&] {
    const RequestId given_up = slot.given_up;
    if (given_up == 0 || (&slot != &latched.slot() && IsParked(slot))) return false;
    DropGivenUpRequest(latched, slot);
    return true;
  });
}

bool EndIfOverdue(const GraphLatched& latched, const Txn& txn) {
  if (txn.lease.ttl_ns == 0) return false;
  if (const auto expired = hooks::ExpireLease(latched, txn)) return *expired;
  const std::int64_t overdue_ns = os::MonotonicNs() - txn.lease.expires_ns;
  if (overdue_ns < 0) return false;
  if (hooks::OnOrphaned(latched, txn)) return true;
  if (txn.abort.cause == Cause::kNone) {
    Abort(latched, txn, Cause::kLeaseLost,
          Concat("was not renewed within its ", txn.lease.ttl_ns / os::kMillisecondNs, " ms"));
    return true;
  }
  if (overdue_ns < kLostLeaseKeptNs) return false;
  RunCleanup(latched, txn, table::Cleanup::kEnd);
  return true;
}

}  // namespace

void EndConnection(const GraphLatched& latched, const Slot& slot) {
  for (const Txn& named : table::NamedTxnsOf(latched, &slot)) {
    if (!hooks::OnOrphaned(latched, named)) RunCleanup(latched, named, table::Cleanup::kEnd);
  }
  const table::Settings& settings = latched.header().settings;
  for (const auto setter : kSetters) {
    if (settings.*setter != latched.RefOf(slot)) continue;
    // What the setting held back is now due.
    latched.header().unsettled = true;
    latched.Set(settings.*setter, {});
  }
  if (slot.txn.id != 0) RunCleanup(latched, slot.txn, table::Cleanup::kEnd);
  latched.Commit();
}

bool ReapIfGone(const GraphLatched& latched, const Txn& txn) {
  if (hooks::ExpireForwarded(latched, &txn)) return true;
  const Slot* owner = latched.Find(txn.owner);
  if (owner == nullptr) return EndIfOverdue(latched, txn);
  return ReapSlot(latched, *owner) ||
         (txn.kind == TxnKind::kConnection && DropGivenUp(latched, *owner));
}

void ReapBlockers(const GraphLatched& latched, TxnId waiter, RequestId wait) {
  // A dead connection's `detect = manual` keeps a request waiting just as its holds would.
  ReapDeadSetters(latched);
  if (latched.header().unsettled) Settle(latched);
  hooks::OnTick(latched);
  for (std::uint32_t hops = 0;; latched.CountHop(hops)) {
    const Txn* txn = table::FindTxn(latched, waiter);
    const Request* request = txn != nullptr ? table::FindWait(latched, *txn, wait) : nullptr;
    if (request == nullptr) return;
    if (IsPermit(request->mode()) && IsServedHere(latched, latched[request->resource].site)) {
      const Resource& resource = latched[request->resource];
      const table::Key key(latched.header(), resource.site, resource.name());
      if (ReapAtSemaphore(latched, key, kHoldersCheckedInTick)) continue;
      return;
    }
    const Request* blocker =
        FirstBlocker(latched, latched[request->resource], *txn, request->mode(), request);
    if (blocker == nullptr || !ReapIfGone(latched, latched[blocker->txn])) return;
  }
}

bool ReapAtSemaphore(const GraphLatched& latched, const table::Key& key, std::size_t most) {
  std::vector<const Txn*> suspects;
  table::Latched(latched, key.partition.latch, [&] {
    const Resource* resource = FindResource(latched, key);
    if (resource == nullptr) return;
    for (const Request& hold : Holders(latched, *resource)) suspects.push_back(&latched[hold.txn]);
    const Request* first = Waiters(latched, *resource).First();
    if (first == nullptr && suspects.size() < PermitsOf(ModeInUse(latched, *resource)))
      suspects.clear();
    if (suspects.size() > most) {
      const auto tick = static_cast<std::size_t>(os::MonotonicNs() / kFrontTickNs);
      const auto start = static_cast<std::ptrdiff_t>(tick * most % suspects.size());
      std::rotate(suspects.begin(), suspects.begin() + start, suspects.end());
      suspects.resize(most);
    }
    if (first != nullptr) suspects.push_back(&latched[first->txn]);
  });
  return std::ranges::any_of(suspects, [&](const Txn* txn) { return ReapIfGone(latched, *txn); });
}

void ReapDeadSetters(const GraphLatched& latched) {
  for (const auto setter : kSetters) {
    if (const Slot* slot = latched.Find(latched.header().settings.*setter))
      ReapSlot(latched, *slot);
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
  return UnderGraphLatch(session, [&](const GraphLatched& latched) {
    bool reaped = hooks::ExpireForwarded(latched, nullptr);
    for (const Slot* slot : suspects) {
      reaped |= ReapSlot(latched, *slot) || (slot->txn.id != 0 && DropGivenUp(latched, *slot));
    }
    for (const Txn& txn : table::NamedTxnsOf(latched, nullptr))
      reaped |= EndIfOverdue(latched, txn);
    hooks::OnTick(latched);
    return reaped;
  });
}

void TakeBackGivenUpNow(Session& session) {
  UnderGraphLatch(session, [&](const GraphLatched& latched) {
    table::Latched(session, session.slot().latch,
                   [&] { DropGivenUpRequest(latched, session.slot()); });
  });
}

}  // namespace lockgraph::lock
