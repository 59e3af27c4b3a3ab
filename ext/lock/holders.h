#pragma once

// Who holds a name at the local site.

#include <cstdint>
#include <optional>
#include <string_view>

#include "lock/session.h"

namespace lockgraph::lock {

// In any mode or scope.
bool HoldsItself(Session& session, std::string_view name);

// The number of a living holder's transaction, as in `conn:<number>`.
std::optional<std::int64_t> FindHolder(Session& session, std::string_view name);

}  // namespace lockgraph::lock
