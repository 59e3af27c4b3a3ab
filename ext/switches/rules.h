#pragma once

// The rules of docs/switches.md. They read no clock: call Advance() first, and the others act at
// that moment. One that raises has changed nothing.

#include <optional>
#include <vector>

#include "switches/device.h"

namespace lockgraph::switches {

// Channels to turn on, and others to turn off.
struct Wish {
  Mask on = 0;
  Mask off = 0;
};
constexpr Wish WishFor(int channel, bool is_on) {
  return is_on ? Wish{.on = BitOf(channel)} : Wish{.off = BitOf(channel)};
}

// The numbers index the words of `switch_state`.
enum class Status : std::uint8_t { kConfirmed, kPending, kExpired, kUnknown };

// Lets time pass. Where the clock was set back, none passes.
void Advance(Device& device, std::int64_t now_us);

// These record intents and queue a command. They raise `unknown_state` or `interlock`.
void Set(Device& device, Wish wish);
void Toggle(Device& device, int channel);
// Returns false where a pulse of that channel is waiting already.
bool Pulse(Device& device, int channel);

// The command to send now, which is then in flight.
std::optional<Command> TakeDue(Device& device);

// Returns false for a report that is older than one already seen.
bool Report(Device& device, Mask mask, std::optional<Seq> seq);
// A report of only some channels.
void ReportChannels(Device& device, Mask channels, Mask mask);
// Takes from `mask` the channels that have never been reported.
void AssumeState(Device& device, Mask mask);
void SetOnline(Device& device, bool is_online);

// Raises `interlock` where standing intents already break one of the groups.
void SetInterlocks(Device& device, std::vector<Mask> groups);

// Brings the queued command and its due time in line with the rest, as after a changed setting.
void Plan(Device& device);

// The last report under all standing intents. 0 for the channels that have neither.
Mask Desired(const Device& device);
// The channels that have either.
Mask Decided(const Device& device);
Status StatusOf(const Device& device, int channel);

}  // namespace lockgraph::switches
