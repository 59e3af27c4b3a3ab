#pragma once

// The futex on which senders sleep. Its lowest bit says that one is listening.

#include <atomic>
#include <cstdint>

#include "os/futex.h"

namespace lockgraph::switches {

using Bell = std::atomic<std::uint32_t>;
constexpr std::uint32_t kListening = 1;

// Call before looking at the tables. A wait for the result ends at any later ring.
inline std::uint32_t Listen(Bell& bell) { return bell.fetch_or(kListening) | kListening; }

inline void Ring(Bell& bell) {
  // Adding 1 clears the listening bit and counts the ring.
  std::uint32_t heard = bell.load();
  if ((heard & kListening) != 0 && bell.compare_exchange_strong(heard, heard + 1)) {
    os::FutexWake(bell);
  }
}

}  // namespace lockgraph::switches
