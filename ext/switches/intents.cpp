#include "switches/intents.h"

#include <bit>

#include "switches/commands.h"
#include "switches/interlock.h"

namespace lockgraph::switches {

Mask Intended(const Device& device) {
  return ChannelsWhere(device, [](const Intent&) { return true; });
}

Mask IntendedOn(const Device& device) {
  return ChannelsWhere(device, [](const Intent& intent) { return intent.is_on; });
}

Mask CarriedUpTo(const Device& device, Seq seq) {
  return ChannelsWhere(device, [&](const Intent& intent) {
    return intent.carried_by != 0 && intent.carried_by <= seq;
  });
}

void DropIntents(Device& device, Mask channels) {
  std::erase_if(device.intents,
                [&](const Intent& intent) { return (channels & BitOf(intent.channel)) != 0; });
}

void Intend(Device& device, Mask channels, Mask mask) {
  DropIntents(device, channels);
  device.expired &= ~channels;
  for (Mask rest = channels; rest != 0; rest &= rest - 1) {
    const int channel = std::countr_zero(rest) + 1;
    device.intents.push_back(
        {channel, (mask & BitOf(channel)) != 0, 0, device.now_us + device.ttl_ms * kMillisecondUs});
  }
}

void ConfirmIntents(Device& device, Mask channels) {
  if (channels == 0) return;
  const Mask reported = device.reported.value_or(0);
  const Mask agreed =
      ChannelsWhere(device, [&](const Intent& intent) { return intent.AgreesWith(reported); });
  const Mask blocked = PartnersOf(device.interlocks, reported) & reported;
  const Mask threatened = UnansweredLike(device, ~reported, [](const Command&) { return true; });
  DropIntents(device, channels & agreed & device.Fresh() & ~blocked & ~threatened);
}

}  // namespace lockgraph::switches
