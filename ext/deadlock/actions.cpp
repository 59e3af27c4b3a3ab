#include "deadlock/actions.h"

#include <algorithm>

#include "deadlock/agent_memory.h"
#include "deadlock/history.h"
#include "deadlock/local_cycles.h"
#include "deadlock/victims.h"
#include "hosts/hosts.h"
#include "lock/sites.h"
#include "table/txns.h"

namespace lockgraph::deadlock {
namespace {

// A soft edge that has turned hard is still the same wait for the same request.
bool StillWaits(const GraphLatched& latched, const WaitEdge& edge) {
  const Request* wait = FindWaitOf(latched, edge);
  if (wait == nullptr) return false;
  const Resource& resource = latched[wait->resource];
  for (const Request& hold : Holders(latched, resource)) {
    if (hold.id == edge.blocking) return true;
  }
  for (const Request& ahead : Waiters(latched, resource)) {
    if (&ahead == wait) break;
    if (ahead.id == edge.blocking) return true;
  }
  return false;
}

}  // namespace

std::string NameOfNode(const GraphLatched& latched, TxnId node) {
  const Txn* txn = table::FindTxn(latched, node);
  if (txn == nullptr && hosts::IsAgent(latched) && MemoryOf(latched).foreign_names.contains(node)) {
    return MemoryOf(latched).foreign_names.at(node);
  }
  return txn != nullptr ? std::string(txn->name.view()) : Concat("ended:", table::SerialOf(node));
}

void AbortFirstWaiter(const GraphLatched& latched, const protocol::Action& action) {
  std::vector<WaitEdge> edges;
  for (const protocol::PathEdge& link : action.cycle) edges.push_back(link.edge);
  for (const protocol::PathEdge& link : action.knot) edges.push_back(link.edge);
  std::uint32_t reaped = 0;
  while (ReapAlong(latched, edges)) latched.CountHop(reaped);
  const auto is_remote = [&](const WaitEdge& edge) { return hosts::IsRemote(latched, edge.site); };
  const bool stands = std::ranges::all_of(
      edges, [&](const WaitEdge& edge) { return is_remote(edge) || StillWaits(latched, edge); });
  const Request* wait = FindWaitOf(latched, edges.front());
  if (wait == nullptr || (reaped != 0 && !stands)) return;

  const table::DetectorMemory& searches = latched.header().searches;
  Deadlock record = {.method = action.method,
                     .messages = std::exchange(searches.messages, 0),
                     .latency_us = (os::MonotonicNs() - searches.began_ns) / os::kMicrosecondNs,
                     .phantom = !stands};
  if (stands && std::ranges::any_of(edges, is_remote)) record.phantom.reset();
  for (const protocol::PathEdge& link : action.cycle) {
    record.path.Add(NameOfNode(latched, link.edge.waiter), NameOfNode(latched, link.edge.blocker),
                    SiteName(latched, link.edge.site), link.name);
  }
  AbortVictim(latched, latched[wait->txn], Cause::kDeadlock, std::move(record));
}

void PassFirstBlocker(const GraphLatched& latched, const protocol::Action& action) {
  const protocol::PathEdge& first = action.cycle.front();
  const Request* wait = FindWaitOf(latched, first.edge);
  if (wait == nullptr) return;
  std::vector<RequestId> order;
  for (const Request& waiter : Waiters(latched, latched[wait->resource])) {
    order.push_back(waiter.id);
  }
  const auto passer = std::ranges::find(order, first.edge.wait);
  std::rotate(std::find(order.begin(), passer, first.edge.blocking), passer, passer + 1);
  ApplyOrder(latched, first.edge.site, std::string(latched[wait->resource].name()), order);
}

}  // namespace lockgraph::deadlock
