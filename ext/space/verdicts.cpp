#include "space/verdicts.h"

#include <algorithm>

#include "space/cross_site.h"
#include "space/hosts.h"
#include "space/local_cycles.h"
#include "space/sites.h"
#include "space/victims.h"
#include "table/txns.h"

namespace lockgraph::space {
namespace {

// A soft edge that has turned hard is still the same wait for the same request.
bool StillWaits(Session& session, const WaitEdge& edge) {
  const Request* wait = FindWaitOf(session, edge);
  if (wait == nullptr) return false;
  const Resource& resource = session[wait->resource];
  for (const Request& hold : Holders(session, resource)) {
    if (hold.id == edge.blocking) return true;
  }
  for (const Request& ahead : Waiters(session, resource)) {
    if (&ahead == wait) break;
    if (ahead.id == edge.blocking) return true;
  }
  return false;
}

}  // namespace

std::string NameOfNode(Session& session, TxnId node) {
  const Txn* txn = table::FindTxn(session, node);
  if (txn == nullptr && IsAgent(session) && session.agent->foreign_names.contains(node)) {
    return session.agent->foreign_names.at(node);
  }
  return txn != nullptr ? std::string(txn->name.view()) : Concat("ended:", table::SerialOf(node));
}

void AbortFirstWaiter(Session& session, const protocol::Action& action) {
  std::vector<WaitEdge> edges;
  for (const protocol::Link& link : action.cycle) edges.push_back(link.edge);
  for (const protocol::Link& link : action.knot) edges.push_back(link.edge);
  std::uint32_t reaped = 0;
  while (ReapAlong(session, edges)) session.CountHop(reaped);
  const auto is_remote = [&](const WaitEdge& edge) { return IsRemote(session, edge.site); };
  const bool stands = std::ranges::all_of(
      edges, [&](const WaitEdge& edge) { return is_remote(edge) || StillWaits(session, edge); });
  const Request* wait = FindWaitOf(session, edges.front());
  if (wait == nullptr || (reaped != 0 && !stands)) return;

  const table::Searches& searches = session.header().searches;
  Deadlock record = {.method = action.method,
                     .messages = std::exchange(searches.messages, 0),
                     .latency_us = (os::MonotonicNs() - searches.began_ns) / os::kMicrosecondNs,
                     .phantom = !stands};
  if (stands && std::ranges::any_of(edges, is_remote)) record.phantom.reset();
  for (const protocol::Link& link : action.cycle) {
    record.path.Add(NameOfNode(session, link.edge.waiter), NameOfNode(session, link.edge.blocker),
                    SiteName(session, link.edge.site), link.name);
  }
  AbortVictim(session, session[wait->txn], Cause::kDeadlock, std::move(record));
}

void PassFirstBlocker(Session& session, const protocol::Action& action) {
  const protocol::Link& first = action.cycle.front();
  const Request* wait = FindWaitOf(session, first.edge);
  if (wait == nullptr) return;
  std::vector<RequestId> order;
  for (const Request& waiter : Waiters(session, session[wait->resource])) {
    order.push_back(waiter.id);
  }
  const auto passer = std::ranges::find(order, first.edge.wait);
  std::rotate(std::find(order.begin(), passer, first.edge.blocking), passer, passer + 1);
  ApplyOrder(session, first.edge.site, std::string(session[wait->resource].name()), order);
}

}  // namespace lockgraph::space
