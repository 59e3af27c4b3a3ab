#pragma once

// Turns at one of SQLite's own locks. Handing over after every short transaction would cost more
// than the transactions do, so a holder may park its hold and take it up again. No thread could
// release it later, so a parked hold counts as given up: once its time is over, anyone removes it.

#include <cstdint>
#include <string_view>

#include "space/session.h"

namespace lockgraph::space {

// How long a connection may go on writing while others wait.
constexpr std::int64_t kTurnNs = os::kMillisecondNs;
// How often the next in line looks for a turn that was parked and left.
constexpr std::int64_t kTurnTickNs = 2 * kTurnNs;
constexpr std::int64_t kLongestParkingNs = 100 * os::kMillisecondNs;

enum class Parking : std::uint8_t {
  kAlways,
  // Only where someone waits, and the connection holds nothing else.
  kIfAwaited,
  // The same, and it tells the next in line to start looking.
  kIfAwaitedWithNotice,
};

// Parks the connection's newest hold, where that is a turn at this name. Says whether it did.
bool Park(Session& session, std::string_view name, std::int64_t until_ns, Parking parking);

// Says whether the parked turn was still there. Any other lock call in between gives it up.
bool Unpark(Session& session, std::string_view name);

inline bool IsParked(const Slot& slot) {
  // A container may count time from another start.
  const std::int64_t left_ns = slot.parked_until_ns - os::MonotonicNs();
  return left_ns > 0 && left_ns <= kLongestParkingNs;
}

}  // namespace lockgraph::space
