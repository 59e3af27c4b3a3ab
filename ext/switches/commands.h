#pragma once

// A device's recent commands, and what those that are unanswered may still do.

#include "switches/device.h"

namespace lockgraph::switches {

Command* FindCommand(Device& device, Seq seq);
// Null where none is queued.
Command* Queued(Device& device);
void QueueCommand(Device& device, Mask mask);

// It has been answered, though a repeat of it may be answered again.
void StopAwaiting(Command& command);
// Nothing more will be heard of it.
void WriteOff(Command& command);
// Writes off every command, so that all standing intents go out afresh.
void ForgetInFlight(Device& device);

// The channels that an unanswered command may yet set.
inline Mask Reach(const Device& device, const Command& command) {
  return device.per_channel != 0 ? command.awaited : AllOf(device.channels);
}

// The channels that some unanswered command which passes the test would set as in `mask`. Strays
// pass every test.
template <typename Test>
Mask UnansweredLike(const Device& device, Mask mask, Test&& test) {
  Mask channels = (device.strays.some_on & mask) | (device.strays.some_off & ~mask);
  for (const Command& command : device.commands) {
    if (command.unanswered && test(command)) {
      channels |= ~(command.mask ^ mask) & Reach(device, command);
    }
  }
  return channels;
}

// The same for the commands that no later one's answer has passed.
inline Mask ExpectedLike(const Device& device, Mask mask) {
  return UnansweredLike(device, mask,
                        [&](const Command& command) { return command.seq > device.answered_seq; });
}

}  // namespace lockgraph::switches
