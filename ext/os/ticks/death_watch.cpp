// Only Linux has a notice of a death that can end a sleep. Elsewhere waiters keep to their ticks.

#include "os/death_watch.h"

#include "os/futex.h"

namespace lockgraph::os {

DeathBell::~DeathBell() { static_cast<void>(word_); }

void DeathBell::Arm() const noexcept {}

bool AwaitDeathBell(const std::atomic<std::uint32_t>& word, std::int64_t duration_ns) {
  FutexWait(word, 0, duration_ns);
  return false;
}

}  // namespace lockgraph::os
