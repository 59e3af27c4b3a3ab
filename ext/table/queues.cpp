#include "table/queues.h"

#include <unordered_map>

#include "core/queue_rules.h"
#include "os/failure_point.h"
#include "table/events.h"
#include "table/mirrors.h"
#include "table/requests.h"
#include "table/txns.h"

namespace lockgraph::table {
namespace {

static_assert(kMaxPermits <= UINT16_MAX && kMaxNameBytes <= UINT16_MAX);

// Where a new request stands among those already there.
struct Standing {
  bool blocked = false;
  // The waiter that it goes ahead of, by rule 2.
  const Request* before = nullptr;
  // The transaction's request in the same mode and scope.
  const Request* same = nullptr;
  // The token of its hold in the same mode and the other scope.
  Token token = 0;
};

Standing Survey(Actor& actor, const Resource& resource, Ref<Txn> txn, Mode mode, Scope scope,
                bool goes_first = false) {
  Standing standing;
  ModeSet own = 0;
  ForEachHoldOf(actor, resource, txn, [&](const Request& hold) {
    own |= Bit(hold.mode());
    if (hold.mode() != mode) return;
    if (hold.scope == scope) standing.same = &hold;
    standing.token = hold.token;
  });
  if (standing.same != nullptr) return standing;
  standing.blocked = Conflicts(mode, HeldByOthers(actor, resource, txn));
  if (goes_first) {
    standing.before = Waiters(actor, resource).First();
    return standing;
  }
  // With no holds here and no waits anywhere, it goes to the back and has no twin in the queue.
  const bool only_joins =
      own == 0 && (actor[txn].kind == TxnKind::kConnection || actor[txn].wait_count == 0);
  for (const Request& waiter : Waiters(actor, resource)) {
    if (only_joins && standing.blocked) break;
    if (waiter.txn == txn) {
      if (waiter.mode() == mode && waiter.scope == scope) return {.blocked = true, .same = &waiter};
    } else if (standing.before == nullptr) {
      if (Conflicts(waiter.mode(), own)) {
        standing.before = &waiter;
      } else {
        standing.blocked |= Conflicts(mode, waiter.mode());
      }
    }
  }
  return standing;
}

std::size_t FreePermits(const Resource& resource, Mode mode) {
  const std::size_t held = resource.holders.empty() ? 0 : std::size_t{resource.further_permits} + 1;
  return PermitsOf(mode) - std::min(held, PermitsOf(mode));
}

void MarkAsBlocker(Actor& actor, const Request& request) {
  const Txn& node = NodeOf(actor, actor[request.txn]);
  if (!node.graph.may_block_others) node.graph.may_block_others = true;
}

VictimKey FreezeKey(Actor& actor, const Txn& txn) {
  const Txn& node = NodeOf(actor, txn);
  return {node.rank.timestamp, node.rank.priority, WorkOf(node),
          node.request_count - node.wait_count + node.remote.locks_elsewhere, node.rank.restarts};
}

void CountContended(Actor& actor, const Resource& resource, int change) {
  actor.Add(actor.header().contended_count, change);
  actor.Add(actor.header().contended_at[resource.site % kMaxSites], change);
}

void Enqueue(Actor& actor, Request& request, const Request* before) {
  const Header& header = actor.header();
  const Resource& resource = actor[request.resource];
  const Txn& txn = actor[request.txn];
  const auto waiters = Waiters(actor, resource);
  // Each earlier waiter was marked when the one behind it came, and each holder when the first did.
  if (const Request* last = waiters.Last()) {
    MarkAsBlocker(actor, *last);
  } else if (!request.mirror) {
    for (const Request& hold : Holders(actor, resource)) MarkAsBlocker(actor, hold);
    Contended(actor).Append(resource);
    CountContended(actor, resource, 1);
  }
  auto& wait = New<Wait>(actor, header.arena);
  wait.request = actor.RefOf(request);
  wait.since_ns = os::MonotonicNs();
  request.wait = actor.RefOf(wait);
  request.id = ++header.last_wait * kIdLanes + kPartitions;
  waiters.Insert(request, before);
  WaitsOf(actor, txn).Append(wait);
  actor.Add(txn.wait_count, 1);
  if (txn.wait_count > 1 && txn.remote.mirror_count != 0) ++header.cluster.regroupings;
  wait.key = FreezeKey(actor, txn);
  if (!request.mirror) actor.Count(Stat::kWaits);
  os::FailurePoint("queue.enqueued");
}

void Dequeue(Actor& actor, const Request& request, WaitEnd end) {
  NoteWaitEnding(GraphGuard::ImpliedBy(actor, actor[request.wait]), request, end);
  const Resource& resource = actor[request.resource];
  const Txn& txn = actor[request.txn];
  const Wait& wait = actor[request.wait];
  Waiters(actor, resource).Remove(request);
  if (txn.remote.host != kThisHost) NoteNews(actor, txn);
  // A queue of mirrors is not listed, unless one of them has been adopted.
  if (resource.waiters.empty() && resource.contended.prev) {
    Contended(actor).Remove(resource);
    actor.Set(resource.contended.prev, {});
    CountContended(actor, resource, -1);
  }
  WaitsOf(actor, txn).Remove(wait);
  actor.Add(txn.wait_count, -1);
  actor.Set(request.wait, {});
  Delete(actor, actor.header().arena, wait);
}

Answer AskAgain(Actor& actor, const Request& same, std::string_view name) {
  if (same.count >= kMaxHoldCount) {
    Fail(Cause::kLimit, Quote(name), " is already held ", kMaxHoldCount, " times");
  }
  actor.Add(same.count, 1);
  return {same.wait ? Outcome::kQueued : Outcome::kGranted, false, &same};
}

[[gnu::noinline]] Answer AskAmongOthers(Actor& actor, const Txn& txn, const Key& key,
                                        const Resource& resource, Mode mode, Scope scope,
                                        Reach reach) {
  const Mode in_use = ModeInUse(actor, resource);
  if (IsPermit(std::max(mode, in_use)) && mode != in_use) return {Outcome::kMismatch};
  const Standing standing =
      IsPermit(mode)
          ? Standing{.blocked = !resource.waiters.empty() || FreePermits(resource, mode) == 0}
          : Survey(actor, resource, actor.RefOf(txn), mode, scope, reach == Reach::kQueueFirst);
  if (standing.blocked && reach < Reach::kQueue) return {Outcome::kBlocked};
  if (standing.same != nullptr) return AskAgain(actor, *standing.same, key.name);
  const bool contended = !resource.waiters.empty();
  if (contended && reach == Reach::kUncontended) return {Outcome::kNeedsGraphLatch};

  Request& request = AddRequest(actor, txn, key, resource, mode, scope);
  const bool went_ahead = standing.before != nullptr;
  if (went_ahead || (contended && !standing.blocked)) MarkAsBlocker(actor, request);
  if (standing.blocked) {
    Enqueue(actor, request, standing.before);
    return {Outcome::kQueued, went_ahead, &request};
  }
  request.token = standing.token != 0 ? standing.token : ++key.partition.last_token;
  AddHolder(actor, resource, request);
  return {Outcome::kGranted, went_ahead, &request};
}

// Removing an overdue request takes its slot's latch, which comes before the partition's. So that
// is left to its owner and to the next in line.
void GrantInTime(const GraphGuard& latched, const Request& request) {
  if (!GiveUpIfOverdue(latched, request)) return Grant(latched, request);
  for (const Request* each : {&request, latched.Find(request.in_queue.next)}) {
    const Slot* sleeper = each != nullptr ? latched.Find(latched[each->txn].sleeper) : nullptr;
    if (sleeper != nullptr) latched.Wake(*sleeper);
  }
}

void GrantPermits(const GraphGuard& latched, const Resource& resource, Mode mode) {
  std::size_t left = FreePermits(resource, mode);
  for (const Request& waiter : Waiters(latched, resource)) {
    if (left-- == 0) return;
    // Those behind will wait for a node that waits itself, which can complete a deadlock.
    const Txn& txn = latched[waiter.txn];
    if (waiter.in_queue.next &&
        (txn.wait_count > 1 || txn.graph.leader || !txn.graph.followers.empty())) {
      latched.header().unsettled = true;
    }
    GrantInTime(latched, waiter);
  }
}

QueueEntry CopyEntry(const GraphGuard& latched, const Request& request) {
  const Txn& txn = latched[request.txn];
  const Txn& node = NodeOf(latched, txn);
  QueueEntry entry = {.id = request.id,
                      .txn = txn.id,
                      .node = node.id,
                      .mode = request.mode(),
                      .home = node.graph.home,
                      .since_us = request.since_us};
  if (const Wait* wait = latched.Find(request.wait)) {
    entry.key = wait->key;
    entry.passed = wait->passed;
  }
  entry.key.timestamp = node.rank.timestamp;
  return entry;
}

}  // namespace

Mode ModeInUse(Actor& actor, const Resource& resource) {
  return actor[resource.holders.empty() ? resource.waiters.first : resource.holders.first].mode();
}

Answer Ask(Actor& actor, const Txn& txn, const Key& key, Mode mode, Scope scope, Reach reach) {
  if (!HasTokens(actor, key.partition)) [[unlikely]] {
    return {Outcome::kNeedsTokens};
  }
  if (const Resource* resource = FindResource(actor, key)) {
    return AskAmongOthers(actor, txn, key, *resource, mode, scope, reach);
  }
  return {Outcome::kGranted, false, &AddSoleHold(actor, txn, key, mode, scope)};
}

Answer AskHome(const GraphGuard& latched, const Txn& txn, const Key& key, Mode mode, Scope scope,
               Reach reach) {
  const Resource* found = FindResource(latched, key);
  if (found != nullptr && !IsPermit(mode)) {
    const Request* same = Survey(latched, *found, latched.RefOf(txn), mode, scope).same;
    if (same != nullptr) return AskAgain(latched, *same, key.name);
  }
  const Resource& resource = found != nullptr ? *found : AddResource(latched, key);
  Request& request = AddRequest(latched, txn, key, resource, mode, scope);
  Mirror& mirror = AttachMirror(latched, request, LessorOf(latched, key.site));
  Enqueue(latched, request, nullptr);
  mirror.id = request.id;
  mirror.may_queue = reach == Reach::kQueue;
  // Only the home would know otherwise.
  MarkAsBlocker(latched, request);
  return {Outcome::kQueued, false, &request};
}

void Grant(const GraphGuard& latched, const Request& request, Token token) {
  const Resource& resource = latched[request.resource];
  const Txn& txn = latched[request.txn];
  Dequeue(latched, request, WaitEnd::kGranted);
  AddHolder(latched, resource, request);
  if (!resource.waiters.empty()) MarkAsBlocker(latched, request);
  // Logged, or a grant that is undone and made again would take two tokens for one request.
  const Token& last_token = PartitionOf(latched.header(), resource).last_token;
  if (token == 0) latched.Add(last_token, 1);
  latched.Set(request.token, token != 0 ? token : last_token);
  latched.Set(request.since_us, os::WallUs());
  if (request.scope == Scope::kFileLock && txn.kind == TxnKind::kConnection) {
    latched[txn.owner].parked_until_ns = os::DeadlineAfter(kTakeUpNs);
    latched[txn.owner].given_up = request.id;
  }
  os::FailurePoint("grant.written");
  latched.Commit();
  os::FailurePoint("grant.committed");

  // Only now, as the waiter believes these without a latch.
  if (txn.remote.host != kThisHost) return WakeAgent(latched);
  const Slot* sleeper = latched.Find(txn.sleeper);
  if (sleeper == nullptr) return;
  if (txn.kind == TxnKind::kConnection) {
    sleeper->granted_token.store(request.token, std::memory_order_relaxed);
    sleeper->granted.store(request.id, std::memory_order_release);
  }
  latched.Wake(*sleeper);
}

bool GiveUpIfOverdue(const GraphGuard& latched, const Request& request) {
  if (request.mirror) return false;
  const std::int64_t deadline_ns = latched[request.wait].deadline_ns;
  if (deadline_ns == 0 || os::MonotonicNs() < deadline_ns) return false;
  const Slot& owner = latched[latched[request.txn].owner];
  owner.parked_until_ns = 0;
  owner.given_up = request.id;
  return true;
}

const Request& RestoreHold(Actor& actor, const Txn& txn, const Key& key, const PastGrant& grant) {
  const Resource* found = FindResource(actor, key);
  const Resource& resource = found != nullptr ? *found : AddResource(actor, key);
  Request& request = AddRequest(actor, txn, key, resource, grant.mode, grant.scope);
  request.count = grant.count;
  request.token = grant.token;
  request.since_us = grant.since_us;
  // The totals counted it when it was first asked for.
  actor.Add(actor.header().earlier.requests, -1);
  AddHolder(actor, resource, request);
  actor.Commit();
  return request;
}

void AdoptMirror(const GraphGuard& latched, const Request& request) {
  const Resource& resource = latched[request.resource];
  if (request.wait && !resource.contended.prev) {
    for (const Request& hold : Holders(latched, resource)) MarkAsBlocker(latched, hold);
    Contended(latched).Append(resource);
    CountContended(latched, resource, 1);
  }
  DetachMirror(latched, request);
  latched.Commit();
}

bool RenewToken(const GraphGuard& latched, const Request& hold) {
  const Partition& partition = PartitionOf(latched.header(), latched[hold.resource]);
  if (!HasTokens(latched, partition) || !MayGrantAsHome(latched)) return false;
  ++partition.requests;
  latched.Set(hold.token, ++partition.last_token);
  latched.Commit();
  return true;
}

void MoveHold(const GraphGuard& latched, const Request& hold, const Txn& heir) {
  UnlinkFromTxn(latched, latched[hold.txn], hold);
  latched.Set(hold.txn, latched.RefOf(heir));
  RequestsOf(latched, heir, hold.scope).Append(hold);
  latched.Add(heir.request_count, 1);
  if (!hold.is_indexed) return;
  const auto index = IndexOf(latched, PartitionOf(latched.header(), latched[hold.resource]));
  index.Remove(AsIndexed(hold));
  // Insert() does not log the link.
  latched.Set(AsIndexed(hold).by_owner, {});
  index.Insert(AsIndexed(hold), OwnerHash(latched.header(), hold.resource, hold.txn));
}

const Resource* RemoveRequest(Actor& actor, const Request& request) {
  const Resource& resource = actor[request.resource];
  const Txn& txn = actor[request.txn];
  const Partition& partition = PartitionOf(actor.header(), resource);
  const bool waited = static_cast<bool>(request.wait);
  if (waited) [[unlikely]] {
    Dequeue(actor, request, WaitEnd::kLeft);
  } else {
    RemoveHolder(actor, resource, request);
  }
  const bool for_agent = request.mirror || (waited && txn.remote.host != kThisHost);
  if (request.mirror) [[unlikely]] {
    DetachMirror(actor, request);
  }
  UnlinkFromTxn(actor, txn, request);
  DeleteRequest(actor, partition, request);
  const bool contended = !resource.waiters.empty();
  if (contended) {
    actor.last_to_leave = {actor.RefOf(resource), txn.id};
  } else if (resource.holders.empty()) {
    ResourcesOf(actor, partition).Remove(resource);
    Delete(actor, partition.arena, resource, resource.name().size());
  }
  actor.Commit();
  if (for_agent) [[unlikely]] {
    WakeAgent(actor);
  }
  if (waited && txn.sleeper) actor.Wake(actor[txn.sleeper]);
  return contended ? &resource : nullptr;
}

void GrantWaiters(const GraphGuard& latched, const Resource& resource) {
  if (latched.header().sites[resource.site % kMaxSites].state != SiteState::kUp) return;
  if (FailsOver(latched, resource.site) && !MayGrantAsHome(latched)) return;
  if (const Mode mode = ModeInUse(latched, resource); IsPermit(mode))
    return GrantPermits(latched, resource, mode);
  Claims ahead;
  for (const Request& waiter : Waiters(latched, resource)) {
    if (!ahead.Block(waiter.txn.offset, waiter.mode()) &&
        !Conflicts(waiter.mode(), HeldByOthers(latched, resource, waiter.txn))) {
      GrantInTime(latched, waiter);
    }
    // An X shuts out everyone behind it but its own transaction.
    if (waiter.mode() == Mode::kX && latched[waiter.txn].wait_count <= (waiter.wait ? 1U : 0U))
      break;
    ahead.Add(waiter.txn.offset, waiter.mode());
  }
}

void ReorderWaiters(const GraphGuard& latched, const Resource& resource,
                    std::span<const RequestId> order) {
  const auto waiters = Waiters(latched, resource);
  std::unordered_map<RequestId, const Request*> by_id;
  for (const Request& waiter : waiters) {
    by_id[waiter.id] = &waiter;
    MarkAsBlocker(latched, waiter);
  }
  // Everything ahead of `place` is in its final order, and the queue is whole after each move.
  const Request* place = waiters.First();
  for (const RequestId id : order) {
    const Request& next = *by_id.at(id);
    if (&next == place) {
      place = latched.Find(place->in_queue.next);
      continue;
    }
    for (const Request* passed = place; passed != &next; passed = &latched[passed->in_queue.next]) {
      if (passed->txn == next.txn || !Conflicts(passed->mode(), next.mode())) continue;
      latched.Set(latched[passed->wait].passed, true);
      latched.Commit();
    }
    waiters.Remove(next);
    waiters.Insert(next, place);
    latched.Commit();
    os::FailurePoint("queue.moved");
  }
  latched.Count(Stat::kReorders);
  latched.Commit();
  GrantWaiters(latched, resource);
}

Queue CopyQueue(const GraphGuard& latched, const Resource& resource) {
  Queue queue = {resource.site, std::string(resource.name())};
  for (const Request& hold : Holders(latched, resource)) {
    queue.holders.push_back(CopyEntry(latched, hold));
  }
  for (const Request& waiter : Waiters(latched, resource)) {
    queue.waiters.push_back(CopyEntry(latched, waiter));
  }
  return queue;
}

}  // namespace lockgraph::table
