#pragma once

// Two-phase commit of the rows that a connection's SQL transaction has written.

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "core/write_set.h"
#include "lock/session.h"
#include "twophase/prepared_store.h"

namespace lockgraph::space {

// Moves the connection's transaction-scoped holds to a new named transaction, and prepares that
// with these rows. Returns its name, which is made up where none is given.
std::string PrepareWrites(Session& session, const std::optional<std::string>& name,
                          std::string_view note, const WriteSet& writes);

// Ends it, unless someone else has. The caller has dealt with its rows.
void ResolveWrites(Session& session, std::int64_t mark, twophase::Resolution resolution);

}  // namespace lockgraph::space
