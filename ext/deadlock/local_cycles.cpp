#include "deadlock/local_cycles.h"

#include <set>
#include <unordered_set>

#include "deadlock/history.h"
#include "deadlock/simple_chain.h"
#include "deadlock/victims.h"
#include "graph/resolve.h"
#include "lock/endings.h"
#include "lock/sites.h"
#include "table/queues.h"
#include "table/txns.h"

namespace lockgraph::deadlock {
namespace {

// The queues that can be reached from one wait, taking everyone in a queue for a blocker. Empty
// where even that does not lead back to the waiter, which is the usual case and copies nothing.
std::vector<Queue> CopyQueuesAround(const GraphLatched& latched, const Request& start) {
  const Txn& origin = NodeOf(latched, latched[start.txn]);
  const SiteId site = latched[start.resource].site;
  std::vector<const Resource*> reached = {&latched[start.resource]};
  std::unordered_set<const void*> seen;
  bool leads_back = false;

  const auto follow = [&](const Request& request, bool can_block) {
    const Txn& node = NodeOf(latched, latched[request.txn]);
    if (&node == &origin) leads_back |= can_block;
    const bool waits_elsewhere = node.wait_count > (request.wait ? 1 : 0);
    if ((!waits_elsewhere && node.graph.followers.empty()) || !seen.insert(&node).second) return;
    ForEachWaitOfNode(latched, node, [&](const Request& wait) {
      const Resource& next = latched[wait.resource];
      if (next.site == site && &next != reached.front() && seen.insert(&next).second) {
        reached.push_back(&next);
      }
    });
  };
  for (std::size_t next = 0; next < reached.size();) {
    const Resource& resource = *reached[next++];
    for (const Request& hold : Holders(latched, resource)) follow(hold, true);
    for (const Request& wait : Waiters(latched, resource)) {
      follow(wait, static_cast<bool>(wait.in_queue.next));
    }
  }

  std::vector<Queue> queues;
  if (!leads_back) return queues;
  queues.reserve(reached.size());
  for (const Resource* resource : reached) queues.push_back(CopyQueue(latched, *resource));
  return queues;
}

// Returns whether it removed anyone, in which case the copies are stale.
bool RemoveVictims(const GraphLatched& latched, Method method, const std::vector<Queue>& queues,
                   std::int64_t started_ns) {
  const auto victims = graph::ChooseVictims(queues, latched.header().settings.victim);
  // Each victim's cycle runs among those spared, so aborting one leaves the others' standing.
  for (const graph::Victim& victim : victims) {
    if (ReapAlong(latched, victim.cycle) || ReapAlong(latched, victim.knot)) break;
    DeadlockPath path = DescribePath(latched, victim.cycle);
    AbortVictim(latched, latched[FindWaitOf(latched, victim.cycle.front())->txn], Cause::kDeadlock,
                {.method = method,
                 .path = std::move(path),
                 .latency_us = (os::MonotonicNs() - started_ns) / os::kMicrosecondNs});
    // It would be chosen again for ever.
    if (FindWaitOf(latched, victim.cycle.front()) != nullptr) latched.file().FailDamaged();
  }
  return !victims.empty();
}

// `copy` gives the queues that may hold a cycle, as they stand now.
template <typename Copy>
bool Resolve(const GraphLatched& latched, Method method, SiteId site, Copy&& copy) {
  std::vector<Queue> queues = copy();
  if (queues.empty()) return false;
  const std::int64_t started_ns = os::MonotonicNs();
  // A grant before the reordering could turn a soft cycle into a hard one.
  std::vector<std::pair<SiteId, std::string>> due;
  {
    lock::Collect postponed(latched.session().postponed_grants);
    std::uint32_t rounds = 0;
    while (RemoveVictims(latched, method, queues, started_ns)) {
      latched.CountHop(rounds);
      queues = copy();
    }
    due = postponed.Take();
  }
  const bool reorder = !graph::FindGroups(queues, latched.header().settings.victim).empty();
  if (reorder) {
    queues = CopyQueuesAt(latched, site);
    for (const graph::NewOrder& order : graph::Reorder(queues)) {
      ApplyOrder(latched, site, queues[order.queue].name, order.waiters);
    }
  }
  for (const auto& [due_site, name] : due) Rescan(latched, due_site, name);
  return reorder;
}

}  // namespace

std::vector<Queue> CopyQueuesAt(const GraphLatched& latched, SiteId site) {
  std::vector<Queue> queues;
  for (const Resource& resource : table::Contended(latched)) {
    if (resource.site == site) queues.push_back(CopyQueue(latched, resource));
  }
  return queues;
}

void ApplyOrder(const GraphLatched& latched, SiteId site, std::string_view name,
                std::span<const RequestId> order) {
  const table::Key key(latched.header(), site, name);
  table::Latched(latched, key.partition.latch, [&] {
    if (const Resource* resource = FindResource(latched, key)) {
      ReorderWaiters(latched, *resource, order);
    }
  });
}

bool ResolveThrough(const GraphLatched& latched, Method method, TxnId node, RequestId wait) {
  const WaitEdge from = {.waiter = node, .wait = wait};
  const Request* start = FindWaitOf(latched, from);
  if (start == nullptr) return false;
  const SiteId site = latched[start->resource].site;
  if (!IsUp(latched, site) || ResolveSimpleChain(latched, method, *start)) return false;
  return Resolve(latched, method, site, [&] {
    const Request* still = FindWaitOf(latched, from);
    return still != nullptr ? CopyQueuesAround(latched, *still) : std::vector<Queue>();
  });
}

void ResolveEverySite(const GraphLatched& latched, Method method) {
  std::set<SiteId> sites;
  for (const Resource& resource : table::Contended(latched)) sites.insert(resource.site);
  for (const SiteId site : sites) {
    if (IsUp(latched, site))
      Resolve(latched, method, site, [&] { return CopyQueuesAt(latched, site); });
  }
}

}  // namespace lockgraph::deadlock
