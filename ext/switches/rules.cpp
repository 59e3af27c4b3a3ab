#include "switches/rules.h"

#include <algorithm>
#include <bit>

#include "core/error.h"

namespace lockgraph::switches {
namespace {

template <typename Test>
Mask ChannelsWhere(const Device& device, Test&& test) {
  Mask channels = 0;
  for (const Intent& intent : device.intents) {
    if (test(intent)) channels |= BitOf(intent.channel);
  }
  return channels;
}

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
Mask Carried(const Device& device) { return CarriedUpTo(device, device.sent_seq); }

void DropIntents(Device& device, Mask channels) {
  std::erase_if(device.intents,
                [&](const Intent& intent) { return (channels & BitOf(intent.channel)) != 0; });
}

// Each of `channels` is now meant to be as in `mask`.
void Intend(Device& device, Mask channels, Mask mask) {
  DropIntents(device, channels);
  device.expired &= ~channels;
  for (Mask rest = channels; rest != 0; rest &= rest - 1) {
    const int channel = std::countr_zero(rest) + 1;
    device.intents.push_back(
        {channel, (mask & BitOf(channel)) != 0, 0, device.now_us + device.ttl_ms * kMillisecondUs});
  }
}

// The channels that must be off while those in `on` are on.
Mask PartnersOf(const std::vector<Mask>& groups, Mask on) {
  Mask partners = 0;
  for (const Mask group : groups) {
    if ((group & on) != 0) partners |= std::has_single_bit(group & on) ? group & ~on : group;
  }
  return partners;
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

Command* FindCommand(Device& device, Seq seq) {
  const auto found = std::ranges::find(device.commands, seq, &Command::seq);
  return found == device.commands.end() ? nullptr : &*found;
}

Command* Queued(Device& device) {
  const bool any =
      !device.commands.empty() && device.commands.back().state == CommandState::kQueued;
  return any ? &device.commands.back() : nullptr;
}

void StopAwaiting(Command& command) {
  command.unanswered = false;
  command.sent_us = 0;
}

// Drops the oldest command that no longer matters, or else sums up the oldest of all.
void MakeRoom(Device& device) {
  auto dropped = std::ranges::find_if(device.commands, [&](const Command& command) {
    return !command.unanswered && command.seq != device.sent_seq;
  });
  if (dropped == device.commands.end()) dropped = device.commands.begin();
  if (dropped->unanswered) {
    device.strays = {device.strays.some_on | dropped->mask,
                     device.strays.some_off | (~dropped->mask & AllOf(device.channels)),
                     dropped->seq, dropped->sent_us};
  }
  device.commands.erase(dropped);
}

// The channels on which some unanswered command that passes the test is as in `mask`. Strays pass
// every test.
template <typename Test>
Mask UnansweredLike(const Device& device, Mask mask, Test&& test) {
  Mask channels = (device.strays.some_on & mask) | (device.strays.some_off & ~mask);
  for (const Command& command : device.commands) {
    if (command.unanswered && test(command)) channels |= ~(command.mask ^ mask);
  }
  return channels;
}

// The channels that a command still on its way could change from `mask`.
Mask Threatened(const Device& device, Mask mask) {
  return UnansweredLike(device, ~mask, [](const Command&) { return true; });
}

// The channels whose intent the last report fulfils.
Mask Fulfilled(const Device& device) {
  const Mask reported = device.reported.value_or(0);
  const Mask blocked = PartnersOf(device.interlocks, reported) & reported;
  return ~blocked &
         ChannelsWhere(device, [&](const Intent& intent) { return intent.AgreesWith(reported); });
}

// Which command a report without a seq answers: the oldest with its mask. One that changes nothing
// may be an old one repeated, so it does not get past a command that is still expected.
Command* GuessAnswered(Device& device, Mask mask) {
  for (Command& command : device.commands) {
    if (!command.unanswered) continue;
    if (command.mask == mask) return &command;
    if (mask == device.reported && command.seq > device.answered_seq) break;
  }
  return nullptr;
}

// Marks what a report answers. Returns the channels on which a sent command explains it.
Mask Answer(Device& device, Mask mask, std::optional<Seq> seq) {
  // A command that a later one's answer has passed was probably lost, so it explains only a report
  // that is exactly like it.
  const Mask explained = UnansweredLike(device, mask, [&](const Command& command) {
    return seq ? command.seq <= *seq : command.seq > device.answered_seq || command.mask == mask;
  });
  Command* const answered = seq ? FindCommand(device, *seq) : GuessAnswered(device, mask);
  if (answered != nullptr && answered->unanswered) {
    if (answered->mask == mask) answered->state = CommandState::kConfirmed;
    device.answered_seq = std::max(device.answered_seq, answered->seq);
    StopAwaiting(*answered);
  }
  if (!seq) return explained;
  for (Command& command : device.commands) {
    if (command.seq <= *seq) StopAwaiting(command);
  }
  if (device.strays.seq <= *seq) device.strays = {};
  device.answered_seq = std::max(device.answered_seq, *seq);
  device.reported_seq = *seq;
  return explained;
}

// A press replaces its channel's intent. Where a command on its way would undo it, it becomes an
// intent itself, so that the next command puts it back.
void YieldToPresses(Device& device, Mask pressed, Mask mask) {
  DropIntents(device, pressed);
  const Mask undone = UnansweredLike(
      device, ~mask, [&](const Command& command) { return command.seq > device.answered_seq; });
  const Mask forbidden = PartnersOf(device.interlocks, IntendedOn(device) | (pressed & mask));
  Intend(device, pressed & undone & ~(forbidden & mask), mask);
}

void ShiftTimes(Device& device, std::int64_t by_us) {
  for (Intent& intent : device.intents) intent.expires_us += by_us;
  for (Command& command : device.commands) {
    if (command.unanswered) command.sent_us += by_us;
  }
  if (device.strays.seq != 0) device.strays.sent_us += by_us;
  if (device.sent_us) *device.sent_us += by_us;
  if (device.due_us) *device.due_us += by_us;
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

Status StatusOf(const Device& device, int channel) {
  if (!device.reported) return Status::kUnknown;
  const Mask pending = Intended(device) | (Desired(device) ^ *device.reported);
  if ((pending & BitOf(channel)) != 0) return Status::kPending;
  return (device.expired & BitOf(channel)) != 0 ? Status::kExpired : Status::kConfirmed;
}

void Plan(Device& device) {
  const Mask desired = Desired(device);
  const bool has_news = Intended(device) != Carried(device);
  const Command* const sent = FindCommand(device, device.sent_seq);
  const bool awaited = sent != nullptr && sent->unanswered;
  const bool wanted =
      !device.intents.empty() && (has_news || awaited || desired != device.reported);
  const bool repeats =
      awaited && !has_news && sent->mask == desired && sent->seq == device.last_seq;

  if (Command* queued = Queued(device); queued != nullptr && (!wanted || queued->mask != desired)) {
    queued->state = CommandState::kSuperseded;
  }
  if (!wanted) return device.due_us.reset();
  if (Queued(device) == nullptr && !repeats) {
    if (device.commands.size() >= kMaxCommands) MakeRoom(device);
    device.commands.push_back(
        {.seq = ++device.last_seq, .mask = desired, .queued_us = device.now_us});
  }

  // A device that is due already keeps its place among the others.
  std::int64_t due_us = std::min(device.due_us.value_or(device.now_us), device.now_us);
  if (device.sent_us) {
    const std::int64_t pause_ms =
        std::max(device.gap_ms, awaited || !has_news ? device.retry_ms : 0);
    due_us = std::max(due_us, *device.sent_us + pause_ms * kMillisecondUs);
  }
  device.due_us = due_us;
}

void Advance(Device& device, std::int64_t now_us) {
  if (now_us < device.now_us) ShiftTimes(device, now_us - device.now_us);
  device.now_us = now_us;

  const std::int64_t lost_us = now_us - std::max(device.ttl_ms, device.retry_ms) * kMillisecondUs;
  for (Command& command : device.commands) {
    if (command.unanswered && command.sent_us <= lost_us) StopAwaiting(command);
  }
  if (device.strays.sent_us <= lost_us) device.strays = {};
  // These were waiting only for an older command to be given up as lost.
  DropIntents(device, CarriedUpTo(device, device.answered_seq) & Fulfilled(device) &
                          ~Threatened(device, device.reported.value_or(0)));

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
  if (!device.reported) {
    Fail(Cause::kUnknownState, Quote(device.name), " has not reported yet, so a command could ",
         "change its other channels; call switch_report(device, mask) first");
  }
  RefusePartners(device, device.interlocks, wish.on);
  Intend(device, wish.on | wish.off | PartnersOf(device.interlocks, wish.on), wish.on);
  Plan(device);
}

std::optional<Command> TakeDue(Device& device) {
  if (!device.due_us || *device.due_us > device.now_us) return std::nullopt;
  for (Command& command : device.commands) {
    if (command.state == CommandState::kSent) command.state = CommandState::kSuperseded;
  }
  Command& command = device.commands.back();
  command.state = CommandState::kSent;
  command.unanswered = true;
  command.sent_us = device.now_us;
  device.sent_us = device.now_us;
  device.sent_seq = command.seq;
  for (Intent& intent : device.intents) {
    if (intent.carried_by == 0) intent.carried_by = command.seq;
  }
  const Command taken = command;
  Plan(device);
  return taken;
}

bool Report(Device& device, Mask mask, std::optional<Seq> seq) {
  if (seq && *seq > device.sent_seq) {
    Fail(Cause::kInvalid, "switch_next has not handed out seq ", *seq, " for ", Quote(device.name),
         "; leave seq out of a report that answers no command");
  }
  if (seq && *seq < device.reported_seq) return false;

  const Mask changed = mask ^ device.reported.value_or(mask);
  const Mask carried = Carried(device);
  const Mask explained = Answer(device, mask, seq);
  device.reported = mask;
  device.expired &= ~changed;
  YieldToPresses(device, changed & ~explained, mask);
  DropIntents(device, CarriedUpTo(device, seq.value_or(device.sent_seq)) & Fulfilled(device) &
                          ~Threatened(device, mask));

  Command* const sent = FindCommand(device, device.sent_seq);
  if (sent != nullptr && sent->state == CommandState::kSent &&
      (!sent->unanswered || Carried(device) == 0)) {
    const bool obeyed = ((sent->mask ^ mask) & carried) == 0;
    sent->state = obeyed ? CommandState::kConfirmed : CommandState::kSuperseded;
  }
  Plan(device);
  return true;
}

void SetInterlocks(Device& device, std::vector<Mask> groups) {
  RefusePartners(device, groups, IntendedOn(device));
  device.interlocks = std::move(groups);
  Plan(device);
}

}  // namespace lockgraph::switches
