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

// Records the intents and queues a command. Raises `unknown_state` or `interlock`.
void Set(Device& device, Wish wish);

// The command to send now, which is then in flight.
std::optional<Command> TakeDue(Device& device);

// Returns false for a report that is older than one already seen. Raises `invalid` for a seq that
// was never sent.
bool Report(Device& device, Mask mask, std::optional<Seq> seq);

// Raises `interlock` where standing intents already break one of the groups.
void SetInterlocks(Device& device, std::vector<Mask> groups);

// Brings the queued command and its due time in line with the rest, as after a changed setting.
void Plan(Device& device);

// The last report under all standing intents. 0 where the state is unknown.
Mask Desired(const Device& device);
Status StatusOf(const Device& device, int channel);

}  // namespace lockgraph::switches
