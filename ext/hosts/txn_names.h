#pragma once

// Finding a transaction by the name that a caller gives, which may end in `@host`.

#include <string>
#include <string_view>

#include "lock/graph_latched.h"

namespace lockgraph::hosts {

// Null where there is none, or it is gone.
const Txn* FindLive(const GraphLatched& latched, std::string_view name);
// The other host whose name it ends in, or else kThisHost.
HostId HostInName(const GraphLatched& latched, std::string_view name);
// `name@host`, or one like it where that is taken or too long.
std::string FreeProxyName(const GraphLatched& latched, std::string_view name,
                          std::string_view host);
// Both raise `invalid` for an unknown name and reap one that is gone.
const Txn& ExpectTxn(const GraphLatched& latched, std::string_view name);
// Refuses a connection's own transaction.
const Txn& ExpectNamed(const GraphLatched& latched, std::string_view name);

}  // namespace lockgraph::hosts
