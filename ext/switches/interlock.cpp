#include "switches/interlock.h"

#include <algorithm>
#include <bit>

#include "core/error.h"
#include "switches/commands.h"

namespace lockgraph::switches {
namespace {

std::int64_t EndOf(const Device& device, const Rest& rest) {
  return rest.since_us + device.interlock_pause_ms * kMillisecondUs;
}

}  // namespace

Mask PartnersOf(const std::vector<Mask>& groups, Mask on) {
  Mask partners = 0;
  for (const Mask group : groups) {
    if ((group & on) != 0) partners |= std::has_single_bit(group & on) ? group & ~on : group;
  }
  return partners;
}

Mask Interlocked(const Device& device) {
  Mask channels = 0;
  for (const Mask group : device.interlocks) channels |= group;
  return channels;
}

void RefusePartners(const Device& device, const std::vector<Mask>& groups, Mask on) {
  for (const Mask group : groups) {
    const Mask both = group & on;
    if (std::popcount(both) < 2) continue;
    Fail(Cause::kInterlock, "channels ", std::countr_zero(both) + 1, " and ",
         std::countr_zero(both & (both - 1)) + 1, " of ", Quote(device.name),
         " are interlocked, and both would be on");
  }
}

void TrackRests(Device& device) {
  // Where channels go one by one, the `off` may be lost and the `on` arrive.
  if (device.interlock_pause_ms == 0 && device.per_channel == 0) {
    device.running = 0;
    return device.rests.clear();
  }
  const Mask running = Interlocked(device) & (device.reported.value_or(0) | ~device.Fresh() |
                                              ExpectedLike(device, ~Mask{0}));
  const Mask stopped = device.running & ~running;
  std::erase_if(device.rests, [&](const Rest& rest) {
    return ((running | stopped) & BitOf(rest.channel)) != 0 || EndOf(device, rest) <= device.now_us;
  });
  for (Mask left = stopped; left != 0 && device.interlock_pause_ms != 0; left &= left - 1) {
    device.rests.push_back({std::countr_zero(left) + 1, device.now_us});
  }
  device.running = running;
}

Mask HeldBack(const Device& device, Mask on) {
  Mask resting = 0;
  for (const Rest& rest : device.rests) resting |= BitOf(rest.channel);
  // The pause comes too late for a channel that is on already.
  const Mask started = device.reported.value_or(0) & device.Fresh();
  return on & (PartnersOf(device.interlocks, device.running) |
               (PartnersOf(device.interlocks, resting) & ~started));
}

std::optional<std::int64_t> FirstRestEnd(const Device& device) {
  if (device.rests.empty()) return std::nullopt;
  return EndOf(device, std::ranges::min(device.rests, {}, &Rest::since_us));
}

}  // namespace lockgraph::switches
