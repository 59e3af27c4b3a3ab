#include "space/lone_chain.h"

#include "space/reaper.h"
#include "space/sites.h"
#include "space/victims.h"
#include "table/txns.h"

namespace lockgraph::space {
namespace {

// Asking the kernel about each process of a long cycle would take far longer than all the rest.
// In a ring longer than this, a sleeping connection is trusted to have checked its own blocker at
// its last tick.
constexpr std::size_t kLongestCheckedRing = 16;

// Null where the wait has other blockers, or other nodes may have a part in it.
const Txn* LoneBlocker(Session& session, const Request& wait) {
  const Resource& resource = session[wait.resource];
  if (resource.waiters.first != session.RefOf(wait) || resource.holders.empty()) return nullptr;
  if (IsPermit(wait.mode())) return nullptr;
  const Request& hold = session[resource.holders.first];
  if (hold.in_queue.next || hold.txn == wait.txn || !Conflicts(wait.mode(), hold.mode()))
    return nullptr;
  return &session[hold.txn];
}

bool IsLoneNode(const Txn& txn) {
  return txn.wait_count <= 1 && !txn.leader && txn.followers.empty();
}

VictimKey KeyOfWait(Session& session, const Request& wait) {
  VictimKey key = session[wait.wait].key;
  key.timestamp = session[wait.txn].timestamp;
  return key;
}

// Each wait of the ring is blocked by the next one's transaction. Returns whether one of those was
// gone.
bool ReapRing(Session& session, const std::vector<const Request*>& ring) {
  const Slot* last_alive = &session.slot();
  const Txn* waiter = &session[ring.back()->txn];
  for (const Request* wait : ring) {
    const Txn& txn = session[wait->txn];
    const bool watched = std::exchange(waiter, &txn)->kind == TxnKind::kConnection &&
                         ring.size() > kLongestCheckedRing && wait != ring[1];
    const Slot* owner = session.Find(txn.owner);
    if (watched || (owner == last_alive && txn.kind == TxnKind::kNamed && txn.mirror_count == 0))
      continue;
    if (ReapIfGone(session, txn)) return true;
    if (owner != nullptr) last_alive = owner;
  }
  return false;
}

void BreakRing(Session& session, Method method, std::vector<const Request*>& ring) {
  const std::int64_t started_ns = os::MonotonicNs();
  const VictimPolicy policy = session.header().settings.victim;
  const auto victim = std::ranges::max_element(
      ring,
      [&](const VictimKey& left, const VictimKey& right) {
        return IsFavoured(policy, left, right);
      },
      [&](const Request* wait) { return KeyOfWait(session, *wait); });
  std::rotate(ring.begin(), victim, ring.end());
  Deadlock deadlock = {.method = method};
  for (std::size_t index = 0; index < ring.size(); ++index) {
    const Resource& resource = session[ring[index]->resource];
    const Request& next = *ring[index + 1 < ring.size() ? index + 1 : 0];
    deadlock.path.Add(session[ring[index]->txn].name.view(), session[next.txn].name.view(),
                      SiteName(session, resource.site), resource.name());
  }
  deadlock.latency_us = (os::MonotonicNs() - started_ns) / os::kMicrosecondNs;
  AbortVictim(session, session[ring.front()->txn], Cause::kDeadlock, std::move(deadlock));
}

}  // namespace

bool ResolveLoneChain(Session& session, Method method, const Request& start) {
  const SiteId site = session[start.resource].site;
  if (!IsLoneNode(session[start.txn])) return false;
  std::vector<const Request*> chain;
  for (const Request* wait = &start; chain.size() < session.header().contended_count;) {
    const Txn* blocker = LoneBlocker(session, *wait);
    if (blocker == nullptr || !IsLoneNode(*blocker)) return false;
    if (blocker->waits.empty()) return true;
    chain.push_back(wait);
    wait = &session[session[blocker->waits.first].request];
    if (session[wait->resource].site != site) return true;
    if (wait == &start) {
      // With others behind it in a queue, the victim's leaving could grant what closes a new cycle.
      const auto is_last = [](const Request* each) { return !each->in_queue.next; };
      if (!std::ranges::all_of(chain, is_last) || ReapRing(session, chain)) return false;
      BreakRing(session, method, chain);
      return true;
    }
  }
  return false;
}

}  // namespace lockgraph::space
