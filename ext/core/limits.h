#pragma once

#include <cstddef>
#include <cstdint>

namespace lockgraph {

constexpr std::size_t kMaxNameBytes = 1024;
// Transactions, sites and labels.
constexpr std::size_t kMaxLabelBytes = 128;
constexpr std::uint32_t kMaxSites = 256;
constexpr std::uint8_t kMaxHosts = 32;
constexpr std::size_t kMaxHostBytes = 64;
constexpr std::uint32_t kMaxConnections = 4096;
constexpr std::uint32_t kMaxHoldCount = 1'000'000'000;
// The largest integer that a JavaScript or Lua number holds exactly.
constexpr std::int64_t kMaxToken = std::int64_t{1} << 53;
constexpr std::uint32_t kMaxSideFileMb = 1024;

}  // namespace lockgraph
