#pragma once

// Turns at one of SQLite's own locks. A turn only orders the attempts at that lock, so it can be
// taken away without harm. Whenever its holder does not have SQLite's lock, the turn is *parked*:
// from the grant until the waiter wakes, between two attempts, and between the writes of a burst.
// A parked turn counts as given up. Once its time is over anyone removes it, so a connection that
// is stopped or has gone idle holds up nobody for long.

#include <cstdint>
#include <string_view>

#include "lock/session.h"

namespace lockgraph::lock {

constexpr std::string_view kWriteLockPrefix = "sqlite:write:";
constexpr std::string_view kReadLockPrefix = "sqlite:read:";

constexpr bool IsFileLockName(std::string_view name) {
  return name.starts_with(kWriteLockPrefix) || name.starts_with(kReadLockPrefix);
}

// How long a connection may go on writing while others wait.
constexpr std::int64_t kTurnNs = os::kMillisecondNs;
// How often the next in line looks for a turn that was parked and left, and how often the rest do.
constexpr std::int64_t kTurnTickNs = 2 * kTurnNs;
constexpr std::int64_t kTurnBackTickNs = 25 * os::kMillisecondNs;
// A waiter that has not ticked for this long is passed over.
constexpr std::int64_t kLongestSilenceNs = 250 * os::kMillisecondNs;

enum class Parking : std::uint8_t {
  kAlways,
  // Only where someone waits, and the connection holds nothing else.
  kIfAwaited,
  // The same, and it tells the next in line to start looking.
  kIfAwaitedWithNotice,
};

// Whether it holds nothing and is not joined, so that no wait of its own can close a cycle.
bool CannotBeAwaited(Session& session);

// Parks the connection's turn at this name, unless it has parked another. Says whether it did.
bool Park(Session& session, std::string_view name, std::int64_t until_ns, Parking parking);

// Says whether the parked turn was still there. Asking for any lock in between gives it up.
bool Unpark(Session& session, std::string_view name);

// For a connection that has got SQLite's lock out of turn, so that the graph shows who has it.
// Takes the turn ahead of every waiter, and from a holder that has parked it. Says whether it did.
bool SeizeTurn(Session& session, std::string_view name);

}  // namespace lockgraph::lock
