#include "deadlock/simple_chain.h"

#include "deadlock/history.h"
#include "deadlock/victims.h"
#include "lock/reaper.h"
#include "lock/sites.h"
#include "table/txns.h"

namespace lockgraph::deadlock {
namespace {

// Asking the kernel about each process of a long cycle would take far longer than all the rest.
// In a ring longer than this, a sleeping connection is trusted to have checked its own blocker at
// its last tick.
constexpr std::size_t kLongestCheckedRing = 16;

// Null where the wait has other blockers, or other nodes may have a part in it.
const Txn* SoleBlocker(const GraphLatched& latched, const Request& wait) {
  const Resource& resource = latched[wait.resource];
  if (resource.waiters.first != latched.RefOf(wait) || resource.holders.empty()) return nullptr;
  if (IsPermit(wait.mode())) return nullptr;
  const Request& hold = latched[resource.holders.first];
  if (hold.in_queue.next || hold.txn == wait.txn || !Conflicts(wait.mode(), hold.mode()))
    return nullptr;
  return &latched[hold.txn];
}

bool IsSimpleNode(const Txn& txn) {
  return txn.wait_count <= 1 && !txn.graph.leader && txn.graph.followers.empty();
}

VictimKey KeyOfWait(const GraphLatched& latched, const Request& wait) {
  VictimKey key = latched[wait.wait].key;
  key.timestamp = latched[wait.txn].rank.timestamp;
  return key;
}

// Each wait of the ring is blocked by the next one's transaction. Returns whether one of those was
// gone.
bool ReapRing(const GraphLatched& latched, const std::vector<const Request*>& ring) {
  const Slot* last_alive = &latched.slot();
  const Txn* waiter = &latched[ring.back()->txn];
  for (const Request* wait : ring) {
    const Txn& txn = latched[wait->txn];
    const bool watched = std::exchange(waiter, &txn)->kind == TxnKind::kConnection &&
                         ring.size() > kLongestCheckedRing && wait != ring[1];
    const Slot* owner = latched.Find(txn.owner);
    if (watched ||
        (owner == last_alive && txn.kind == TxnKind::kNamed && txn.remote.mirror_count == 0))
      continue;
    if (ReapIfGone(latched, txn)) return true;
    if (owner != nullptr) last_alive = owner;
  }
  return false;
}

void BreakRing(const GraphLatched& latched, Method method, std::vector<const Request*>& ring) {
  const std::int64_t started_ns = os::MonotonicNs();
  const VictimPolicy policy = latched.header().settings.victim;
  const auto victim = std::ranges::max_element(
      ring,
      [&](const VictimKey& left, const VictimKey& right) {
        return IsFavoured(policy, left, right);
      },
      [&](const Request* wait) { return KeyOfWait(latched, *wait); });
  std::rotate(ring.begin(), victim, ring.end());
  Deadlock deadlock = {.method = method};
  for (std::size_t index = 0; index < ring.size(); ++index) {
    const Resource& resource = latched[ring[index]->resource];
    const Request& next = *ring[index + 1 < ring.size() ? index + 1 : 0];
    deadlock.path.Add(latched[ring[index]->txn].name.view(), latched[next.txn].name.view(),
                      SiteName(latched, resource.site), resource.name());
  }
  deadlock.latency_us = (os::MonotonicNs() - started_ns) / os::kMicrosecondNs;
  AbortVictim(latched, latched[ring.front()->txn], Cause::kDeadlock, std::move(deadlock));
}

}  // namespace

bool ResolveSimpleChain(const GraphLatched& latched, Method method, const Request& start) {
  const SiteId site = latched[start.resource].site;
  if (!IsSimpleNode(latched[start.txn])) return false;
  std::vector<const Request*> chain;
  for (const Request* wait = &start; chain.size() < latched.header().contended_count;) {
    const Txn* blocker = SoleBlocker(latched, *wait);
    if (blocker == nullptr || !IsSimpleNode(*blocker)) return false;
    if (blocker->waits.empty()) return true;
    chain.push_back(wait);
    wait = &latched[latched[blocker->waits.first].request];
    if (latched[wait->resource].site != site) return true;
    if (wait == &start) {
      // With others behind it in a queue, the victim's leaving could grant what closes a new cycle.
      const auto is_last = [](const Request* each) { return !each->in_queue.next; };
      if (!std::ranges::all_of(chain, is_last) || ReapRing(latched, chain)) return false;
      BreakRing(latched, method, chain);
      return true;
    }
  }
  return false;
}

}  // namespace lockgraph::deadlock
