#include "deadlock/detection.h"

#include "deadlock/cross_site.h"
#include "deadlock/local_cycles.h"
#include "deadlock/prevention.h"
#include "hosts/hosts.h"
#include "hosts/outbox.h"
#include "lock/graph_latch.h"
#include "lock/reaper.h"
#include "messaging/mailbox.h"
#include "table/txns.h"

namespace lockgraph::deadlock {
namespace {

bool DetectsAtOnce(const GraphLatched& latched) {
  const table::Settings& settings = latched.header().settings;
  return IsDetector(settings.method) && !settings.manual_detect;
}

void DetectEverywhere(const GraphLatched& latched, Method method) {
  ResolveEverySite(latched, method);
  DetectAllAcrossSites(latched, method);
}

}  // namespace

void CheckNewEdges(const GraphLatched& latched, const table::Answer& answer) {
  const Method method = latched.header().settings.method;
  if (IsPrevention(method)) return PreventAround(latched, method, *answer.request);
  const Txn& node = NodeOf(latched, latched[answer.request->txn]);
  // Where a setter has died, reaping it leaves the space unsettled, which checks every wait.
  ReapDeadSetters(latched);
  if (latched.header().unsettled) return Settle(latched);
  if (!DetectsAtOnce(latched)) return;
  // Held messages are there to be watched, so then every wait sends its own, as in the textbook.
  if (!node.graph.may_block_others && !latched.header().settings.manual_delivery) return;

  // Going ahead gives the node new waiters, and a cycle may then leave it by any of its waits.
  const TxnId node_id = node.id;
  std::vector<RequestId> waits;
  if (answer.went_ahead) {
    ForEachWaitOfNode(latched, node, [&](const Request& wait) { waits.push_back(wait.id); });
  } else {
    waits.push_back(answer.request->id);
  }
  if (answer.went_ahead && hosts::IsTied(latched))
    hosts::PostLetter(latched, kThisHost, wire::Search{method, node_id});
  bool reordered = false;
  for (const RequestId wait : waits) reordered |= ResolveThrough(latched, method, node_id, wait);
  if (reordered) return DetectAllAcrossSites(latched, method);
  DetectAcrossSites(latched, method, node_id, waits);
}

void RecheckEveryWait(const GraphLatched& latched) {
  const Method method = latched.header().settings.method;
  if (DetectsAtOnce(latched)) ResolveEverySite(latched, method);
  for (const Resource& resource : table::Contended(latched)) {
    table::Latched(latched, PartitionOf(latched.header(), resource).latch,
                   [&] { GrantWaiters(latched, resource); });
  }
  if (IsPrevention(method)) PreventEverywhere(latched, method);
  messaging::DeliverDue(latched);
  if (DetectsAtOnce(latched)) DetectAllAcrossSites(latched, method);
}

std::vector<std::string> DetectNow(Session& session, std::optional<Method> method) {
  ReapAll(session);
  return UnderGraphLatch(session, [&](const GraphLatched& latched) {
    const Method configured = session.header().settings.method;
    lock::Collect victims(session.victims);
    DetectEverywhere(latched,
                     method.value_or(IsDetector(configured) ? configured : Method::kEdgeChasing));
    return victims.Take();
  });
}

}  // namespace lockgraph::deadlock
