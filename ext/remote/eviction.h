#pragma once

// Clearing sites that this host may no longer serve, and that grant nothing any more.

#include <functional>
#include <string_view>

#include "lock/graph_latched.h"

namespace lockgraph::remote {

using SiteFilter = std::function<bool(SiteId)>;

// Aborts this host's transactions that hold or wait there as `lease_lost`, and takes those
// requests. Prepared ones keep theirs. `why` goes on from "has lost its locks at site 's', as".
// Returns whether there were any.
bool EvictOwnTxns(const GraphLatched& latched, const SiteFilter& is_lost, std::string_view why);

bool HasRequestAt(const GraphLatched& latched, const Txn& txn, const SiteFilter& matches);
// Waits first, so that none is granted on the way.
void DropRequestsAt(const GraphLatched& latched, const Txn& txn, const SiteFilter& is_lost);

}  // namespace lockgraph::remote
