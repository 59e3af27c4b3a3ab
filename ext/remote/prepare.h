#pragma once

// Preparing and resolving across hosts. The transaction's own host prepares last and resolves
// first, so its durable file decides. The others ask it, and let go of what it does not know.

#include <string_view>

#include "lock/session.h"
#include "twophase/prepared_store.h"

namespace lockgraph::remote {

// PrepareTxn(), after the other hosts at which it has locks. Where any of that fails the
// transaction is aborted, as some may have prepared.
void PrepareEverywhere(Session& session, std::string_view name, std::string_view note);

// ResolveTxn(), through the transaction's own host where it is a proxy. While that host cannot be
// reached, a proxy in doubt is resolved here alone.
void ResolveAnywhere(Session& session, std::string_view name, twophase::Resolution resolution);

}  // namespace lockgraph::remote
