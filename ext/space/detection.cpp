#include "space/detection.h"

#include "space/cross_site.h"
#include "space/errands.h"
#include "space/hosts.h"
#include "space/local_cycles.h"
#include "space/mailbox.h"
#include "space/prevention.h"
#include "space/reaper.h"
#include "table/txns.h"

namespace lockgraph::space {
namespace {

bool DetectsAtOnce(Session& session) {
  const table::Settings& settings = session.header().settings;
  return IsDetector(settings.method) && !settings.manual_detect;
}

void DetectEverywhere(Session& session, Method method) {
  ResolveEverySite(session, method);
  DetectAllAcrossSites(session, method);
}

}  // namespace

void CheckNewEdges(Session& session, const table::Answer& answer) {
  const Method method = session.header().settings.method;
  if (IsPrevention(method)) return PreventAround(session, method, *answer.request);
  const Txn& node = NodeOf(session, session[answer.request->txn]);
  // Where a setter has died, reaping it leaves the space unsettled, which checks every wait.
  ReapDeadSetters(session);
  if (session.header().unsettled) return Settle(session);
  if (!DetectsAtOnce(session)) return;
  // Held messages are there to be watched, so then every wait sends its own, as in the textbook.
  if (!node.may_block_others && !session.header().settings.manual_delivery) return;

  // Going ahead gives the node new waiters, and a cycle may then leave it by any of its waits.
  const TxnId node_id = node.id;
  std::vector<RequestId> waits;
  if (answer.went_ahead) {
    ForEachWaitOfNode(session, node, [&](const Request& wait) { waits.push_back(wait.id); });
  } else {
    waits.push_back(answer.request->id);
  }
  if (answer.went_ahead && IsTied(session))
    PostLetter(session, kThisHost, wire::Search{method, node_id});
  bool reordered = false;
  for (const RequestId wait : waits) reordered |= ResolveThrough(session, method, node_id, wait);
  if (reordered) return DetectAllAcrossSites(session, method);
  DetectAcrossSites(session, method, node_id, waits);
}

void RecheckEveryWait(Session& session) {
  const Method method = session.header().settings.method;
  if (DetectsAtOnce(session)) ResolveEverySite(session, method);
  for (const Resource& resource : table::Contended(session)) {
    table::Latched(session, PartitionOf(session.header(), resource).latch,
                   [&] { GrantWaiters(session, resource); });
  }
  if (IsPrevention(method)) PreventEverywhere(session, method);
  DeliverDue(session);
  if (DetectsAtOnce(session)) DetectAllAcrossSites(session, method);
}

std::vector<std::string> DetectNow(Session& session, std::optional<Method> method) {
  ReapAll(session);
  return UnderGraphLatch(session, [&] {
    const Method configured = session.header().settings.method;
    Collect victims(session.victims);
    DetectEverywhere(session,
                     method.value_or(IsDetector(configured) ? configured : Method::kEdgeChasing));
    return victims.Take();
  });
}

}  // namespace lockgraph::space
