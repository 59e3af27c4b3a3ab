#include "os/boot.h"

#include "os/clock.h"

namespace lockgraph::os {

Instant Now() { return {BootNs(), WallNs()}; }

bool HasRebootedSince(Instant then) {
  const Instant now = Now();
  return now.uptime_ns < then.uptime_ns || now.wall_ns - now.uptime_ns > then.wall_ns;
}

}  // namespace lockgraph::os
