// What is asked of a device, and which command is to go out for it, and when.

#include "switches/rules.h"

#include <algorithm>

#include "core/error.h"
#include "switches/commands.h"
#include "switches/intents.h"
#include "switches/interlock.h"

namespace lockgraph::switches {
namespace {

// What a command would be if it went out now.
struct Draft {
  Mask mask = 0;
  // The intents that it carries, and those that wait for an interlock.
  Mask carries = 0;
  Mask held = 0;
  // Channels that are not as it has them, or that a held intent has to hear from.
  Mask astray = 0;
};

Draft DraftCommand(const Device& device) {
  const Mask on = IntendedOn(device);
  // A relay that is still on from a pulse would take that bit for another.
  const Mask desired = Desired(device) & ~(device.momentary & ~on);
  const Mask held = HeldBack(device, device.per_channel != 0 ? on : desired);
  const Mask mask = desired & ~held;
  return {.mask = mask,
          .carries = Intended(device) & ~held,
          .held = held & on,
          .astray = ((mask ^ device.reported.value_or(0)) & ~device.momentary) |
                    (PartnersOf(device.interlocks, held & on) & device.running)};
}

// Whether a command could be made with no guess, if `channels` had intents too.
bool CanCommand(const Device& device, Mask channels) {
  return device.per_channel != 0 ||
         (Decided(device) | device.momentary | channels) == AllOf(device.channels);
}

void Request(Device& device, Wish wish) {
  const Mask channels = wish.on | wish.off | PartnersOf(device.interlocks, wish.on);
  if (!CanCommand(device, channels)) {
    Fail(Cause::kUnknownState, Quote(device.name), " has not reported yet, so a command could ",
         "change its other channels; call switch_report(device, mask) first, or set them all in ",
         "one scene");
  }
  RefusePartners(device, device.interlocks, wish.on);
  Intend(device, channels, wish.on);
}

bool MayBeHeardOf(const Command& command) { return command.unanswered || command.echoes != 0; }

void ShiftTimes(Device& device, std::int64_t by_us) {
  for (Intent& intent : device.intents) intent.expires_us += by_us;
  for (Command& command : device.commands) {
    if (MayBeHeardOf(command)) command.sent_us += by_us;
  }
  for (Rest& rest : device.rests) rest.since_us += by_us;
  if (device.strays.seq != 0) device.strays.sent_us += by_us;
  if (device.sent_us) *device.sent_us += by_us;
  if (device.due_us) *device.due_us += by_us;
}

// Queues a command where a new one is needed. Returns from when one is to be handed out.
std::optional<std::int64_t> PlanCommand(Device& device, const Draft& draft) {
  const bool has_news = (draft.carries & ~Carried(device)) != 0;
  const Command* const sent = FindCommand(device, device.sent_seq);
  const bool awaited = sent != nullptr && sent->unanswered;
  const bool wanted = !device.intents.empty() && CanCommand(device, 0) &&
                      (has_news || (awaited && draft.carries != 0) || draft.astray != 0);
  const bool repeats =
      awaited && !has_news && sent->mask == draft.mask && sent->seq == device.last_seq;

  Command* const queued = Queued(device);
  if (queued != nullptr && (!wanted || queued->mask != draft.mask)) {
    queued->state = CommandState::kSuperseded;
  }
  if (!wanted) return std::nullopt;
  if (Queued(device) == nullptr && !repeats) QueueCommand(device, draft.mask);

  // A device that is due already keeps its place among the others.
  const std::int64_t due_us = std::min(device.due_us.value_or(device.now_us), device.now_us);
  if (!device.sent_us) return due_us;
  const std::int64_t pause_ms = std::max(device.gap_ms, awaited || !has_news ? device.retry_ms : 0);
  return std::max(due_us, *device.sent_us + pause_ms * kMillisecondUs);
}

}  // namespace

Mask Desired(const Device& device) {
  const Mask reported = device.reported.value_or(0);
  if (device.intents.empty()) return reported;
  const Mask on = IntendedOn(device);
  const Mask kept = reported & ~Intended(device) & ~PartnersOf(device.interlocks, on);
  // Partners that the device itself reports as both on are both turned off.
  return on | (kept & ~PartnersOf(device.interlocks, kept));
}

Mask Decided(const Device& device) { return device.Known() | Intended(device); }

Status StatusOf(const Device& device, int channel) {
  const Mask pending = Intended(device) | (Desired(device) ^ device.reported.value_or(0));
  if ((pending & BitOf(channel)) != 0) return Status::kPending;
  if ((device.expired & BitOf(channel)) != 0) return Status::kExpired;
  return (device.Known() & BitOf(channel)) != 0 ? Status::kConfirmed : Status::kUnknown;
}

void Plan(Device& device) {
  TrackRests(device);
  const Draft draft = DraftCommand(device);
  device.due_us = PlanCommand(device, draft);
  // A sender has to look again then, and that look queues the command.
  if (const auto end_us = FirstRestEnd(device); end_us && draft.held != 0) {
    device.due_us = std::min(device.due_us.value_or(*end_us), *end_us);
  }
  if (device.offline) device.due_us.reset();
}

void Advance(Device& device, std::int64_t now_us) {
  if (now_us < device.now_us) ShiftTimes(device, now_us - device.now_us);
  device.now_us = now_us;

  const std::int64_t lost_us = now_us - std::max(device.ttl_ms, device.retry_ms) * kMillisecondUs;
  for (Command& command : device.commands) {
    if (MayBeHeardOf(command) && command.sent_us <= lost_us) WriteOff(command);
  }
  if (device.strays.sent_us <= lost_us) device.strays = {};
  // These were waiting only for an older command to be given up as lost.
  ConfirmIntents(device, CarriedUpTo(device, device.answered_seq));

  const Mask ended =
      ChannelsWhere(device, [&](const Intent& intent) { return intent.expires_us <= now_us; });
  if (ended != 0) {
    device.expired |= ended;
    DropIntents(device, ended);
    for (Command& command : device.commands) {
      if ((command.state == CommandState::kSent && Carried(device) == 0) ||
          (command.state == CommandState::kQueued && device.intents.empty())) {
        command.state = CommandState::kExpired;
      }
    }
  }
  Plan(device);
}

void Set(Device& device, Wish wish) {
  Request(device, wish);
  device.momentary &= ~wish.on;
  Plan(device);
}

void Toggle(Device& device, int channel) {
  if ((Decided(device) & BitOf(channel)) == 0) {
    Fail(Cause::kUnknownState, Quote(device.name), " has not reported channel ", channel,
         " yet, so it has no opposite; call switch_report(device, mask) first");
  }
  Set(device, WishFor(channel, (Desired(device) & BitOf(channel)) == 0));
}

bool Pulse(Device& device, int channel) {
  if ((IntendedOn(device) & device.momentary & BitOf(channel)) != 0) return false;
  Request(device, WishFor(channel, true));
  device.momentary |= BitOf(channel);
  Plan(device);
  return true;
}

std::optional<Command> TakeDue(Device& device) {
  if (!device.due_us || *device.due_us > device.now_us) return std::nullopt;
  const Draft draft = DraftCommand(device);
  for (Command& command : device.commands) {
    if (command.state == CommandState::kSent) command.state = CommandState::kSuperseded;
  }
  Command& command = device.commands.back();
  if (command.unanswered) command.echoes = std::min(command.echoes + 1, kMaxEchoes);
  command.state = CommandState::kSent;
  command.unanswered = true;
  command.sent_us = device.now_us;
  command.awaited = draft.carries | draft.astray;
  device.sent_us = device.now_us;
  device.sent_seq = command.seq;
  for (Intent& intent : device.intents) {
    if (intent.carried_by == 0 && (draft.carries & BitOf(intent.channel)) != 0) {
      intent.carried_by = command.seq;
    }
  }
  const Command taken = command;
  // A pulse is spent, whatever becomes of its command.
  DropIntents(device, draft.mask & device.momentary);
  Plan(device);
  return taken;
}

void SetInterlocks(Device& device, std::vector<Mask> groups) {
  RefusePartners(device, groups, IntendedOn(device));
  device.interlocks = std::move(groups);
  Plan(device);
}

}  // namespace lockgraph::switches
