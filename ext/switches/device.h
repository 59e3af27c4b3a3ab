#pragma once

// All that is known about one device. Times are microseconds since 1970.

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace lockgraph::switches {

// One bit for each channel. Channel 1 is the lowest.
using Mask = std::uint32_t;
using Seq = std::int64_t;

constexpr int kMaxChannels = 32;
constexpr std::size_t kMaxCommands = 16;
constexpr std::size_t kMaxInterlocks = 64;
constexpr int kMaxEchoes = 127;
constexpr std::int64_t kMaxSettingMs = 2'000'000'000;
constexpr std::int64_t kMillisecondUs = 1000;

constexpr Mask BitOf(int channel) { return Mask{1} << (channel - 1); }
constexpr Mask AllOf(int channels) { return ~Mask{0} >> (kMaxChannels - channels); }

struct Intent {
  int channel = 0;
  bool is_on = false;
  // The first sent command that had it, or 0. Every later one has it too.
  Seq carried_by = 0;
  std::int64_t expires_us = 0;

  [[nodiscard]] bool AgreesWith(Mask mask) const { return ((mask & BitOf(channel)) != 0) == is_on; }
  bool operator==(const Intent&) const = default;
};

// The numbers are stored.
enum class CommandState : std::uint8_t { kQueued, kSent, kConfirmed, kSuperseded, kExpired };

struct Command {
  Seq seq = 0;
  Mask mask = 0;
  CommandState state = CommandState::kQueued;
  // It was sent and may yet reach the device, whatever its state.
  bool unanswered = false;
  std::int64_t queued_us = 0;
  // The last time that it was handed out. Kept only while it is unanswered or has echoes.
  std::int64_t sent_us = 0;
  // The channels that it is meant to change, less those that have answered.
  Mask awaited = 0;
  // How often it was repeated, less the answers after the first.
  int echoes = 0;

  bool operator==(const Command&) const = default;
};

// The sum of the unanswered commands that the history had no room for.
struct Strays {
  Mask some_on = 0;
  Mask some_off = 0;
  // Of the newest one. 0 where there are none.
  Seq seq = 0;
  std::int64_t sent_us = 0;

  bool operator==(const Strays&) const = default;
};

// An interlocked channel that has been off for less than the pause.
struct Rest {
  int channel = 0;
  std::int64_t since_us = 0;

  bool operator==(const Rest&) const = default;
};

struct Device {
  std::string name;
  int channels = 0;
  std::optional<Mask> reported;
  // Channels that no report has named yet, where others have been. They are 0 in `reported`.
  Mask unreported = 0;
  // Channels with no report since the device was out of touch.
  Mask stale = 0;
  bool offline = false;

  std::int64_t ttl_ms = 30'000;
  std::int64_t gap_ms = 0;
  std::int64_t retry_ms = 1000;
  // In each group at most one channel is on.
  std::vector<Mask> interlocks;
  std::int64_t interlock_pause_ms = 0;
  // 1 where a command touches only the channels that it is meant to change.
  std::int64_t per_channel = 0;

  // Interlocked channels that may be on. Kept only where partners wait for each other.
  Mask running = 0;
  std::vector<Rest> rests;
  // Channels that were pulsed and not turned on since. An intent to turn one on is a pulse.
  Mask momentary = 0;

  // At most one for each channel.
  std::vector<Intent> intents;
  // Channels whose last intent ran out.
  Mask expired = 0;
  // Oldest first. Only the last can be queued.
  std::vector<Command> commands;
  Strays strays;

  // The highest that was given to a command, sent, answered, and named in a report.
  Seq last_seq = 0;
  Seq sent_seq = 0;
  Seq answered_seq = 0;
  Seq reported_seq = 0;

  std::optional<std::int64_t> sent_us;
  // From when a command may be handed out.
  std::optional<std::int64_t> due_us;
  // The moment that all this describes.
  std::int64_t now_us = 0;

  [[nodiscard]] Mask Known() const { return reported ? AllOf(channels) & ~unreported : 0; }
  // The channels whose last report can still be relied on.
  [[nodiscard]] Mask Fresh() const { return Known() & ~stale; }
  bool operator==(const Device&) const = default;
};

}  // namespace lockgraph::switches
