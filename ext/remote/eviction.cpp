#include "remote/eviction.h"

#include "hosts/hosts.h"
#include "lock/endings.h"
#include "lock/sites.h"
#include "table/txns.h"

namespace lockgraph::remote {

bool EvictOwnTxns(const GraphLatched& latched, const SiteFilter& is_lost, std::string_view why) {
  bool evicted = false;
  for (const Txn& txn : table::AllTxns(latched)) {
    if (hosts::IsProxy(txn) || IsPrepared(txn)) continue;
    const SiteId site = table::WithTxnLatch(latched, txn, [&] {
      for (const Request& request : table::RequestsOf(latched, txn)) {
        const SiteId at = latched[request.resource].site;
        if (is_lost(at) && !request.mirror) return at;
      }
      return kNoSite;
    });
    if (site == kNoSite) continue;
    Abort(latched, txn, Cause::kLeaseLost,
          Concat("has lost its locks at site ", Quote(SiteName(latched, site)), ", as ", why));
    DropRequestsAt(latched, txn, is_lost);
    evicted = true;
  }
  return evicted;
}

bool HasRequestAt(const GraphLatched& latched, const Txn& txn, const SiteFilter& matches) {
  return table::WithTxnLatch(latched, txn, [&] {
    for (const Request& request : table::RequestsOf(latched, txn)) {
      if (matches(latched[request.resource].site)) return true;
    }
    return false;
  });
}

void DropRequestsAt(const GraphLatched& latched, const Txn& txn, const SiteFilter& is_lost) {
  table::WithTxnLatch(latched, txn, [&] {
    for (const bool waits : {true, false}) {
      for (const Request& request : table::RequestsOf(latched, txn)) {
        if (static_cast<bool>(request.wait) == waits && is_lost(latched[request.resource].site))
          DropRequest(latched, request);
      }
    }
  });
}

}  // namespace lockgraph::remote
