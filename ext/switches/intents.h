#pragma once

// A device's standing intents, as masks of channels.

#include "switches/device.h"

namespace lockgraph::switches {

template <typename Test>
Mask ChannelsWhere(const Device& device, Test&& test) {
  Mask channels = 0;
  for (const Intent& intent : device.intents) {
    if (test(intent)) channels |= BitOf(intent.channel);
  }
  return channels;
}

Mask Intended(const Device& device);
Mask IntendedOn(const Device& device);
Mask CarriedUpTo(const Device& device, Seq seq);
inline Mask Carried(const Device& device) { return CarriedUpTo(device, device.sent_seq); }

// Each of `channels` is now meant to be as in `mask`.
void Intend(Device& device, Mask channels, Mask mask);
void DropIntents(Device& device, Mask channels);
// Drops those of `channels` that the last report fulfils, and that nothing on its way could undo.
void ConfirmIntents(Device& device, Mask channels);

}  // namespace lockgraph::switches
