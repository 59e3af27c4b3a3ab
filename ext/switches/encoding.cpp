#include "switches/encoding.h"

#include <array>

namespace lockgraph::switches {
namespace {

constexpr unsigned kGroupBits = 7;
constexpr std::uint64_t kMoreBit = 1U << kGroupBits;

// ProgressWriter and ProgressReader offer the same calls, so that one function describes the layout
// for both.
class ProgressWriter {
 public:
  explicit ProgressWriter(const Device& device) : now_us_(device.now_us) {}

  template <typename Value>
  void Number(Value value, std::int64_t /*most*/ = 0) {
    auto rest = static_cast<std::uint64_t>(value);
    std::size_t size = size_;
    for (; rest >= kMoreBit; rest >>= kGroupBits)
      bytes_.at(size++) = static_cast<char>(rest | kMoreBit);
    bytes_.at(size++) = static_cast<char>(rest);
    size_ = size;
  }
  void Time(std::int64_t time_us) {
    const std::int64_t ahead_us = time_us - now_us_;
    Number(ahead_us < 0 ? -2 * ahead_us - 1 : 2 * ahead_us);
  }
  void OptionalTime(std::optional<std::int64_t> time_us) {
    Number(time_us.has_value());
    if (time_us) Time(*time_us);
  }
  template <typename Item>
  void Count(const std::vector<Item>& items, std::size_t /*most*/) {
    Number(items.size());
  }

  [[nodiscard]] std::string bytes() const { return {bytes_.data(), size_}; }

 private:
  static constexpr std::size_t kMostNumbers =
      21 + kMaxInterlocks + 6UL * kMaxChannels + 8 * kMaxCommands;
  static constexpr std::size_t kLongestNumber = 10;

  std::int64_t now_us_;
  std::array<char, kMostNumbers * kLongestNumber> bytes_;
  std::size_t size_ = 0;
};

class ProgressReader {
 public:
  ProgressReader(const Device& device, std::string_view bytes)
      : now_us_(device.now_us), rest_(bytes) {}

  template <typename Value>
  void Number(Value& value, std::int64_t most) {
    const std::uint64_t number = Take();
    sound_ &= number <= static_cast<std::uint64_t>(most);
    value = static_cast<Value>(sound_ ? number : 0);
  }
  void Time(std::int64_t& time_us) {
    std::int64_t folded = 0;
    Number(folded, 4 * kMaxTimeUs);
    time_us = now_us_ + (folded % 2 == 1 ? -(folded + 1) / 2 : folded / 2);
  }
  void OptionalTime(std::optional<std::int64_t>& time_us) {
    bool present = false;
    Number(present, 1);
    if (present) Time(time_us.emplace());
  }
  template <typename Item>
  void Count(std::vector<Item>& items, std::size_t most) {
    std::size_t count = 0;
    Number(count, static_cast<std::int64_t>(most));
    // A set often adds one.
    if (count > 0) items.reserve(count + 1);
    items.resize(count);
  }

  [[nodiscard]] bool HasMore() const { return !rest_.empty(); }
  [[nodiscard]] bool EndedWell() const { return sound_ && rest_.empty(); }

 private:
  std::uint64_t Take() {
    std::uint64_t number = 0;
    for (unsigned shift = 0; shift < 63 && !rest_.empty(); shift += kGroupBits) {
      const auto byte = static_cast<unsigned char>(rest_.front());
      rest_.remove_prefix(1);
      number |= (byte & (kMoreBit - 1)) << shift;
      if (byte < kMoreBit) return number;
    }
    sound_ = false;
    return 0;
  }

  std::int64_t now_us_;
  std::string_view rest_;
  bool sound_ = true;
};

template <typename Stream, typename AnyDevice>
void TraverseVersion1(Stream& stream, AnyDevice& device) {
  const Mask all = AllOf(device.channels);
  stream.Number(device.sent_seq, device.last_seq);
  stream.Number(device.answered_seq, device.sent_seq);
  stream.Number(device.reported_seq, device.answered_seq);
  stream.OptionalTime(device.sent_us);
  stream.Number(device.expired, all);

  stream.Count(device.interlocks, kMaxInterlocks);
  for (auto& group : device.interlocks) stream.Number(group, all);

  stream.Count(device.intents, kMaxChannels);
  for (auto& intent : device.intents) {
    stream.Number(intent.channel, device.channels);
    stream.Number(intent.is_on, 1);
    stream.Number(intent.carried_by, device.sent_seq);
    stream.Time(intent.expires_us);
  }

  stream.Count(device.commands, kMaxCommands);
  for (auto& command : device.commands) {
    stream.Number(command.seq, device.last_seq);
    stream.Number(command.mask, all);
    stream.Number(command.state, static_cast<std::int64_t>(CommandState::kExpired));
    stream.Time(command.queued_us);
    stream.Number(command.unanswered, 1);
    if (command.unanswered) stream.Time(command.sent_us);
  }

  stream.Number(device.strays.seq, device.sent_seq);
  if (device.strays.seq == 0) return;
  stream.Number(device.strays.some_on, all);
  stream.Number(device.strays.some_off, all);
  stream.Time(device.strays.sent_us);
}

template <typename Stream, typename AnyDevice>
void TraverseVersion2(Stream& stream, AnyDevice& device) {
  const Mask all = AllOf(device.channels);
  stream.Number(device.offline, 1);
  stream.Number(device.per_channel, 1);
  stream.Number(device.interlock_pause_ms, kMaxSettingMs);
  stream.Number(device.unreported, all);
  stream.Number(device.stale, all);
  stream.Number(device.momentary, all);
  stream.Number(device.running, all);

  stream.Count(device.rests, kMaxChannels);
  for (auto& rest : device.rests) {
    stream.Number(rest.channel, device.channels);
    stream.Time(rest.since_us);
  }

  for (auto& command : device.commands) {
    stream.Number(command.echoes, kMaxEchoes);
    if (command.unanswered) {
      stream.Number(command.awaited, all);
    } else if (command.echoes != 0) {
      stream.Time(command.sent_us);
    }
  }
}

// Whether each is for a channel, and no two for the same.
template <typename Item>
bool HaveOwnChannels(const std::vector<Item>& items) {
  Mask seen = 0;
  for (const Item& item : items) {
    if (item.channel == 0 || (seen & BitOf(item.channel)) != 0) return false;
    seen |= BitOf(item.channel);
  }
  return true;
}

}  // namespace

std::string EncodeProgress(const Device& device) {
  ProgressWriter writer(device);
  TraverseVersion1(writer, device);
  TraverseVersion2(writer, device);
  return writer.bytes();
}

bool DecodeProgress(std::string_view bytes, Device& device) {
  ProgressReader reader(device, bytes);
  TraverseVersion1(reader, device);
  if (reader.HasMore()) {
    TraverseVersion2(reader, device);
  } else {
    for (Command& command : device.commands) {
      if (command.unanswered) command.awaited = AllOf(device.channels);
    }
  }
  return reader.EndedWell() && HaveOwnChannels(device.intents) && HaveOwnChannels(device.rests);
}

}  // namespace lockgraph::switches
