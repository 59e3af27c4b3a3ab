#include "switches/commands.h"

#include <algorithm>

namespace lockgraph::switches {
namespace {

// Drops the oldest command that no longer matters, or else sums up the oldest of all.
void MakeRoom(Device& device) {
  auto dropped = std::ranges::find_if(device.commands, [&](const Command& command) {
    return !command.unanswered && command.echoes == 0 && command.seq != device.sent_seq;
  });
  if (dropped == device.commands.end()) dropped = device.commands.begin();
  if (dropped->unanswered) {
    const Mask reach = Reach(device, *dropped);
    device.strays = {device.strays.some_on | (dropped->mask & reach),
                     device.strays.some_off | (~dropped->mask & reach), dropped->seq,
                     dropped->sent_us};
  }
  device.commands.erase(dropped);
}

}  // namespace

Command* FindCommand(Device& device, Seq seq) {
  const auto found = std::ranges::find(device.commands, seq, &Command::seq);
  return found == device.commands.end() ? nullptr : &*found;
}

Command* Queued(Device& device) {
  const bool any =
      !device.commands.empty() && device.commands.back().state == CommandState::kQueued;
  return any ? &device.commands.back() : nullptr;
}

void QueueCommand(Device& device, Mask mask) {
  if (device.commands.size() >= kMaxCommands) MakeRoom(device);
  device.commands.push_back({.seq = ++device.last_seq, .mask = mask, .queued_us = device.now_us});
}

void StopAwaiting(Command& command) {
  command.unanswered = false;
  command.awaited = 0;
  if (command.echoes == 0) command.sent_us = 0;
}

void WriteOff(Command& command) {
  command.echoes = 0;
  StopAwaiting(command);
}

void ForgetInFlight(Device& device) {
  for (Command& command : device.commands) {
    WriteOff(command);
    if (command.state == CommandState::kSent) command.state = CommandState::kSuperseded;
  }
  device.strays = {};
  device.answered_seq = device.sent_seq;
  for (Intent& intent : device.intents) intent.carried_by = 0;
}

}  // namespace lockgraph::switches
