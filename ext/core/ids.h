#pragma once

#include <cstdint>

namespace lockgraph {

// Transaction and request ids are never reused, and 0 is never one.
using TxnId = std::uint64_t;
// A request keeps its id from waiting to granted.
using RequestId = std::uint64_t;
using Token = std::int64_t;
// Smaller is older.
using Timestamp = std::int64_t;

using SiteId = std::uint32_t;
constexpr SiteId kLocalSite = 0;
constexpr SiteId kNoSite = UINT32_MAX;

}  // namespace lockgraph
