#pragma once

// Telling one boot of the machine from the next, also from inside a container.

#include <cstdint>
#include <string>

namespace lockgraph::os {

struct BootId {
  // Empty where the kernel does not tell.
  std::string text;
  // Containers may mount a file of their own over the kernel's.
  bool from_kernel = false;
};
BootId ReadBootId();

// One moment, on the clock that starts at boot and on the time of day.
struct Instant {
  std::int64_t uptime_ns = 0;
  std::int64_t wall_ns = 0;
};
Instant Now();

// By the clocks alone, for where boot ids cannot be compared.
bool HasRebootedSince(Instant then);

// Makes MonotonicNs() and BootNs() read the same in every time namespace. Call it again in a
// forked child, which may be in a new one.
void ReadClockOffsets();

}  // namespace lockgraph::os
