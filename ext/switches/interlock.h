#pragma once

// Groups in which at most one channel is on, and the pause between two of them.

#include <optional>
#include <vector>

#include "switches/device.h"

namespace lockgraph::switches {

// The channels that must be off while those in `on` are on.
Mask PartnersOf(const std::vector<Mask>& groups, Mask on);
// The channels that are in any group.
Mask Interlocked(const Device& device);

// Raises `interlock` where two of `on` are in one group.
void RefusePartners(const Device& device, const std::vector<Mask>& groups, Mask on);

// Brings `running` and `rests` up to date.
void TrackRests(Device& device);
// Those of `on` that must stay off for now, as a partner is running or resting.
Mask HeldBack(const Device& device, Mask on);
std::optional<std::int64_t> FirstRestEnd(const Device& device);

}  // namespace lockgraph::switches
