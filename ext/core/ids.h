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

// Like a site's, a host's number holds within one space.
using HostId = std::uint8_t;
constexpr HostId kThisHost = 0;
// Bit n stands for host n.
using HostSet = std::uint32_t;

}  // namespace lockgraph
