#pragma once

// The column `progress` of a stored device. docs/switches.md defines it, and it must never change
// without a new version. Version 2 only adds to the end, so a row of version 1 is read as it is.

#include <string>
#include <string_view>

#include "switches/device.h"

namespace lockgraph::switches {

// Bounds on what is read back, which keep all later sums from overflowing.
constexpr Seq kMaxSeq = Seq{1} << 53;
constexpr std::int64_t kMaxTimeUs = std::int64_t{1} << 58;

std::string EncodeProgress(const Device& device);

// `device` has its other columns already. Returns false where the bytes are damaged.
[[nodiscard]] bool DecodeProgress(std::string_view bytes, Device& device);

}  // namespace lockgraph::switches
