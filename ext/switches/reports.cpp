// What a device says: which commands that answers, and which changes are presses on the wall.

#include <algorithm>
#include <bit>

#include "switches/commands.h"
#include "switches/intents.h"
#include "switches/interlock.h"
#include "switches/rules.h"

namespace lockgraph::switches {
namespace {

// The channels on which a report is not what a command asks. A pulse may be over by then.
Mask Differences(const Device& device, const Command& command, Mask mask) {
  return (command.mask ^ mask) & ~(command.mask & device.momentary);
}

Mask Changes(const Device& device, Mask mask) {
  return (mask ^ device.reported.value_or(0)) & device.Known();
}

void MarkAnswered(Device& device, Command& command, bool obeyed) {
  if (obeyed) command.state = CommandState::kConfirmed;
  device.answered_seq = std::max(device.answered_seq, command.seq);
  StopAwaiting(command);
}

// Each Answer...() marks what a report answers, and returns the channels on which a sent command
// explains it.
Mask AnswerBySeq(Device& device, Mask mask, Seq seq) {
  const Mask explained =
      UnansweredLike(device, mask, [&](const Command& command) { return command.seq <= seq; });
  for (Command& command : device.commands) {
    if (command.seq == seq && command.unanswered) {
      MarkAnswered(device, command, Differences(device, command, mask) == 0);
    }
    if (command.seq <= seq) WriteOff(command);
  }
  if (device.strays.seq <= seq) device.strays = {};
  device.answered_seq = std::max(device.answered_seq, seq);
  device.reported_seq = seq;
  return explained;
}

// A repeated command to which the report may be a second answer.
Command* FindEchoed(Device& device, Mask mask) {
  const auto found = std::ranges::find_if(device.commands, [&](const Command& command) {
    return !command.unanswered && command.echoes != 0 && Differences(device, command, mask) == 0;
  });
  return found == device.commands.end() ? nullptr : &*found;
}

// Whether the echo is late or the repeat was, what later commands changed has to be set again.
Mask AnswerEcho(Device& device, Command& echoed, Mask mask) {
  --echoed.echoes;
  StopAwaiting(echoed);
  const Command* const last = FindCommand(device, device.sent_seq);
  if (last == nullptr) return 0;
  const Mask undone = Changes(device, mask) & (last->mask ^ mask) & ~device.momentary;
  // It may also be someone who stops a motor, and that is never started again on a guess.
  Intend(device, undone & ~Intended(device) & ~(Interlocked(device) & ~mask), ~mask);
  return undone & Intended(device);
}

// The report answers the oldest command with its mask. One that changes nothing or may be an echo
// proves little, so it does not get past a command that is still expected.
Mask AnswerByMask(Device& device, Mask mask) {
  // A command that a later one's answer has passed was probably lost, so it explains only a report
  // that is exactly like it.
  const Mask explained = UnansweredLike(device, mask, [&](const Command& command) {
    return command.seq > device.answered_seq || command.mask == mask;
  });
  Command* const echoed = FindEchoed(device, mask);
  const bool is_news = echoed == nullptr && (Changes(device, mask) & ~device.momentary) != 0;
  for (Command& command : device.commands) {
    if (!command.unanswered) continue;
    if (Differences(device, command, mask) == 0) {
      MarkAnswered(device, command, true);
      return explained;
    }
    if (!is_news && command.seq > device.answered_seq) break;
  }
  return explained | (echoed == nullptr ? 0 : AnswerEcho(device, *echoed, mask));
}

// The same for one channel. Such reports come in order, so earlier commands are done with it too.
void AnswerChannel(Device& device, Mask bit, Mask mask) {
  const bool changes = (Changes(device, mask) & bit) != 0;
  const auto answered = std::ranges::find_if(device.commands, [&](const Command& command) {
    if ((command.awaited & bit) == 0) return false;
    return (Differences(device, command, mask) & bit) == 0 ||
           (!changes && command.seq > device.answered_seq);
  });
  if (answered == device.commands.end() || (Differences(device, *answered, mask) & bit) != 0)
    return;
  // A whole mask has arrived, and channels that it left as they were need not say so.
  if (device.per_channel == 0 && changes) {
    answered->awaited &= Changes(device, answered->mask) | ~device.Fresh();
  }
  const bool whole = device.per_channel == 0 && (answered->awaited & ~bit) == 0;
  const Mask done = whole ? ~Mask{0} : bit;
  device.strays.some_on &= ~done;
  device.strays.some_off &= ~done;
  for (auto command = device.commands.begin(); command <= answered; ++command) {
    command->awaited &= ~done;
    if (!command->unanswered || command->awaited != 0) continue;
    command->echoes = 0;
    MarkAnswered(device, *command, command == answered);
  }
}

Mask AnswerChannels(Device& device, Mask channels, Mask mask) {
  const Mask explained = UnansweredLike(device, mask, [](const Command&) { return true; });
  for (Mask rest = channels; rest != 0; rest &= rest - 1) {
    AnswerChannel(device, BitOf(std::countr_zero(rest) + 1), mask);
  }
  return explained;
}

// A press replaces its channel's intent. Where a command on its way would undo it, it becomes an
// intent itself, so that the next command puts it back.
void YieldToPresses(Device& device, Mask pressed, Mask mask) {
  DropIntents(device, pressed);
  const Mask forbidden = PartnersOf(device.interlocks, IntendedOn(device) | (pressed & mask));
  Intend(device, pressed & ExpectedLike(device, ~mask) & ~(forbidden & mask), mask);
}

void Record(Device& device, Mask channels, Mask mask) {
  device.unreported = AllOf(device.channels) & ~device.Known() & ~channels;
  device.reported = (device.reported.value_or(0) & ~channels) | (mask & channels);
}

// Takes in a report of `channels`, which can confirm the intents carried up to `seq`.
void Absorb(Device& device, Mask channels, Mask mask, Mask explained, Seq seq) {
  const Mask changed = Changes(device, mask) & channels;
  const Mask carried = Carried(device);
  // What changed while the device was out of touch may be older than the intent.
  const Mask pressed =
      changed & ~explained & ~device.momentary & ~(device.stale & Intended(device));
  Record(device, channels, mask);
  // Until an intent's own command is answered, a forgotten one may still show its effect. An
  // interlocked channel is believed at once, as doubt about it would stop its partner.
  Mask unsettled = Intended(device) & ~carried;
  for (const Command& command : device.commands) unsettled |= command.awaited & Intended(device);
  if (!device.offline) device.stale &= ~channels | (unsettled & ~Interlocked(device));
  device.expired &= ~changed;
  YieldToPresses(device, pressed, mask);
  ConfirmIntents(device,
                 (CarriedUpTo(device, seq) & channels) | CarriedUpTo(device, device.answered_seq));

  Command* const sent = FindCommand(device, device.sent_seq);
  if (sent != nullptr && sent->state == CommandState::kSent &&
      (!sent->unanswered || (Carried(device) == 0 && (sent->mask & device.momentary) == 0))) {
    const bool obeyed = ((sent->mask ^ device.reported.value_or(0)) & carried) == 0;
    sent->state = obeyed ? CommandState::kConfirmed : CommandState::kSuperseded;
  }
  Plan(device);
}

// The device has had commands that we know nothing of, as after a restore from a backup. It obeys
// none of ours until they are numbered from above those.
void CatchUp(Device& device, Seq seq) {
  ForgetInFlight(device);
  if (Command* const queued = Queued(device)) queued->state = CommandState::kSuperseded;
  device.last_seq = std::max(device.last_seq, seq);
  device.sent_seq = seq;
  device.stale = AllOf(device.channels);
}

}  // namespace

bool Report(Device& device, Mask mask, std::optional<Seq> seq) {
  const Mask all = AllOf(device.channels);
  if (!seq) {
    const Mask explained =
        device.per_channel != 0 ? AnswerChannels(device, all, mask) : AnswerByMask(device, mask);
    Absorb(device, all, mask, explained, device.sent_seq);
    return true;
  }
  if (*seq > device.sent_seq) CatchUp(device, *seq);
  if (*seq < device.reported_seq) {
    if (*seq != 0) return false;
    // It has restarted.
    device.stale = all;
  }
  Absorb(device, all, mask, AnswerBySeq(device, mask, *seq), *seq);
  return true;
}

void ReportChannels(Device& device, Mask channels, Mask mask) {
  Absorb(device, channels, mask, AnswerChannels(device, channels, mask), device.sent_seq);
}

void AssumeState(Device& device, Mask mask) {
  Record(device, AllOf(device.channels) & ~device.Known(), mask);
  Plan(device);
}

void SetOnline(Device& device, bool is_online) {
  device.offline = !is_online;
  device.stale = AllOf(device.channels);
  if (is_online) {
    ForgetInFlight(device);
    device.reported_seq = 0;
  }
  Plan(device);
}

}  // namespace lockgraph::switches
