#pragma once

// Makes memory run out at one allocation, the extension's or SQLite's.

#include <cstdint>
#include <functional>
#include <limits>

namespace lockgraph::crash {

struct Shortage {
  std::int64_t first_refused = std::numeric_limits<std::int64_t>::max();
  // Whether all later allocations fail too.
  bool lasts = false;
  std::int64_t asked = 0;
};
// The one in force.
inline Shortage* shortage = nullptr;

// Call while no connection is open.
void MakeSqliteShareTheShortage();

// `attempt` returns how many allocations it asked for. About `samples` of them are refused in turn,
// drawn from LOCKGRAPH_SEED.
constexpr std::int64_t kEveryOne = std::numeric_limits<std::int64_t>::max();
void ForEachShortage(const std::function<std::int64_t(Shortage)>& attempt, std::int64_t samples);

}  // namespace lockgraph::crash
