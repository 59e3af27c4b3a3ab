#include "space/local_cycles.h"

#include <set>
#include <unordered_set>

#include "graph/resolve.h"
#include "space/endings.h"
#include "space/lone_chain.h"
#include "space/sites.h"
#include "space/victims.h"
#include "table/queues.h"
#include "table/txns.h"

namespace lockgraph::space {
namespace {

// The queues that can be reached from one wait, taking everyone in a queue for a blocker. Empty
// where even that does not lead back to the waiter, which is the usual case and copies nothing.
std::vector<Queue> CopyQueuesAround(Session& session, const Request& start) {
  const Txn& origin = NodeOf(session, session[start.txn]);
  const SiteId site = session[start.resource].site;
  std::vector<const Resource*> reached = {&session[start.resource]};
  std::unordered_set<const void*> seen;
  bool leads_back = false;

  const auto follow = [&](const Request& request, bool can_block) {
    const Txn& node = NodeOf(session, session[request.txn]);
    if (&node == &origin) leads_back |= can_block;
    const bool waits_elsewhere = node.wait_count > (request.wait ? 1 : 0);
    if ((!waits_elsewhere && node.followers.empty()) || !seen.insert(&node).second) return;
    ForEachWaitOfNode(session, node, [&](const Request& wait) {
      const Resource& next = session[wait.resource];
      if (next.site == site && &next != reached.front() && seen.insert(&next).second) {
        reached.push_back(&next);
      }
    });
  };
  for (std::size_t next = 0; next < reached.size();) {
    const Resource& resource = *reached[next++];
    for (const Request& hold : Holders(session, resource)) follow(hold, true);
    for (const Request& wait : Waiters(session, resource)) {
      follow(wait, static_cast<bool>(wait.in_queue.next));
    }
  }

  std::vector<Queue> queues;
  if (!leads_back) return queues;
  queues.reserve(reached.size());
  for (const Resource* resource : reached) queues.push_back(CopyQueue(session, *resource));
  return queues;
}

// Returns whether it removed anyone, in which case the copies are stale.
bool RemoveVictims(Session& session, Method method, const std::vector<Queue>& queues,
                   std::int64_t started_ns) {
  const auto victims = graph::ChooseVictims(queues, session.header().settings.victim);
  // Each victim's cycle runs among those spared, so aborting one leaves the others' standing.
  for (const graph::Victim& victim : victims) {
    if (ReapAlong(session, victim.cycle) || ReapAlong(session, victim.knot)) break;
    Path path = DescribePath(session, victim.cycle);
    AbortVictim(session, session[FindWaitOf(session, victim.cycle.front())->txn], Cause::kDeadlock,
                {.method = method,
                 .path = std::move(path),
                 .latency_us = (os::MonotonicNs() - started_ns) / os::kMicrosecondNs});
    // It would be chosen again for ever.
    if (FindWaitOf(session, victim.cycle.front()) != nullptr) session.file().FailDamaged();
  }
  return !victims.empty();
}

// `copy` gives the queues that may hold a cycle, as they stand now.
template <typename Copy>
bool Resolve(Session& session, Method method, SiteId site, Copy&& copy) {
  std::vector<Queue> queues = copy();
  if (queues.empty()) return false;
  const std::int64_t started_ns = os::MonotonicNs();
  // A grant before the reordering could turn a soft cycle into a hard one.
  std::vector<std::pair<SiteId, std::string>> due;
  {
    Collect postponed(session.postponed_grants);
    std::uint32_t rounds = 0;
    while (RemoveVictims(session, method, queues, started_ns)) {
      session.CountHop(rounds);
      queues = copy();
    }
    due = postponed.Take();
  }
  const bool reorder = !graph::FindGroups(queues, session.header().settings.victim).empty();
  if (reorder) {
    queues = CopyQueuesAt(session, site);
    for (const graph::NewOrder& order : graph::Reorder(queues)) {
      ApplyOrder(session, site, queues[order.queue].name, order.waiters);
    }
  }
  for (const auto& [due_site, name] : due) Rescan(session, due_site, name);
  return reorder;
}

}  // namespace

std::vector<Queue> CopyQueuesAt(Session& session, SiteId site) {
  std::vector<Queue> queues;
  for (const Resource& resource : table::Contended(session)) {
    if (resource.site == site) queues.push_back(CopyQueue(session, resource));
  }
  return queues;
}

void ApplyOrder(Session& session, SiteId site, std::string_view name,
                std::span<const RequestId> order) {
  const table::Key key(session.header(), site, name);
  table::Latched(session, key.partition.latch, [&] {
    if (const Resource* resource = FindResource(session, key)) {
      ReorderWaiters(session, *resource, order);
    }
  });
}

bool ResolveThrough(Session& session, Method method, TxnId node, RequestId wait) {
  const WaitEdge from = {.waiter = node, .wait = wait};
  const Request* start = FindWaitOf(session, from);
  if (start == nullptr) return false;
  const SiteId site = session[start->resource].site;
  if (!IsUp(session, site) || ResolveLoneChain(session, method, *start)) return false;
  return Resolve(session, method, site, [&] {
    const Request* still = FindWaitOf(session, from);
    return still != nullptr ? CopyQueuesAround(session, *still) : std::vector<Queue>();
  });
}

void ResolveEverySite(Session& session, Method method) {
  std::set<SiteId> sites;
  for (const Resource& resource : table::Contended(session)) sites.insert(resource.site);
  for (const SiteId site : sites) {
    if (IsUp(session, site))
      Resolve(session, method, site, [&] { return CopyQueuesAt(session, site); });
  }
}

}  // namespace lockgraph::space
