#pragma once

// What rests on a host's membership in etcd: its locks at failover sites, and its right to serve
// such sites. Any process acts on the end of this host's, so a dead agent fences its own host.

#include "lock/graph_latched.h"
#include "remote/eviction.h"
#include "table/mirrors.h"

namespace lockgraph::remote {

inline bool IsMember(const table::Actor& actor) {
  return table::HostAt(actor, kThisHost).membership.load(std::memory_order_relaxed) != 0;
}

// For a membership whose lease has been ended, and whose mirrors are gone: gives up the failover
// sites that this host served. Says whether anything was left to do.
bool EndMembership(const GraphLatched& latched);

// Takes a proxy's or a stand-in's requests at these sites, prepared or not, and ends it where that
// leaves it nothing. Says whether it had any.
bool EvictGuest(const GraphLatched& latched, const Txn& guest, const SiteFilter& is_lost);

// Whether the proxy has nothing that the lease of a channel could end.
bool RestsOnMembership(const GraphLatched& latched, const Txn& proxy);
// Frees what a proxy has by the lease of a channel, where that has run out. Says whether it did.
bool ExpireProxy(const GraphLatched& latched, const Txn& proxy);

}  // namespace lockgraph::remote
