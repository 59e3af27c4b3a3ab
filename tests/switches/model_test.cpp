// A gateway, a panel and the link between them, driven from one seed. The link keeps commands in
// order, but delays, drops and repeats what it carries. The panel has three lamps, a blind, a lamp
// that is only ever pressed and a gate's momentary relay. It goes offline, restarts, and outlives
// the gateway's database. Every step goes through the stored form.
#include <gtest/gtest.h>

#include <bit>
#include <map>
#include <random>

#include "core/error.h"
#include "environment.h"
#include "switches/encoding.h"
#include "switches/rules.h"

namespace lockgraph::switches {
namespace {

constexpr int kWallOnlyChannel = 6;
constexpr int kGateChannel = 7;
constexpr Mask kLamps = 0b111;
constexpr Mask kBlind = 0b11000;
constexpr Mask kGate = BitOf(kGateChannel);
constexpr Mask kEveryChannel = AllOf(kGateChannel);

enum class Dialect : std::uint8_t {
  kMaskWithSeq,
  kMask,
  // It answers each command once, but its answer to a repeat may be overtaken.
  kMaskWithLateEchoes,
  // It takes and reports one channel at a time.
  kChannels,
};

struct Weather {
  Dialect dialect;
  int command_delay_ms;
  int report_delay_ms;
  int lost_percent;
};

class Home {
 public:
  explicit Home(unsigned seed) : random_(seed) {
    weather_ = {static_cast<Dialect>(seed % 4), Pick({1, 50, 1500}), Pick({1, 200, 3000}),
                Pick({0, 0, 20})};
    // An echo that is taken for a lost command's answer confirms what never happened.
    if (Speaks(Dialect::kMaskWithLateEchoes)) weather_.lost_percent = 0;
    gateway_.gap_ms = Pick({0, 0, 400});
    gateway_.interlock_pause_ms = Pick({0, 300, 4000});
    gateway_.per_channel = Speaks(Dialect::kChannels) ? 1 : 0;
    // Long enough that no run of losses outlasts an intent.
    gateway_.ttl_ms = 120'000;
    gateway_.interlocks = {kBlind};
    if (Below(2) == 0) {
      AssumeState(Gateway(), 0);
    } else {
      SetAllOfASilentPanel();
    }
  }

  // Perhaps a mishap, and then sets in quick succession, with a press among them on the lamp that
  // no set is for. Then calm, and perhaps a press on a lamp that was set.
  void LiveOneDay() {
    const int mishap = Below(8);
    if (mishap == 0) GoOffline(true);
    if (mishap == 1 && Speaks(Dialect::kMaskWithSeq)) RestartUnnoticed();
    if (mishap == 2 && Speaks(Dialect::kMaskWithSeq)) RestoreABackup();
    const int sets = 1 + Below(12);
    const int press_after = Below(sets);
    for (int set = 0; set < sets; ++set) {
      Below(8) == 0 ? PulseTheGate() : SetOne();
      Pass(Pick({0, 0, 20, 700, 2500}));
      if (set == press_after && CanSaveAPress()) Press(kWallOnlyChannel);
      if (Below(40) == 0) GoOffline(false);
    }
    Settle();
    if (Below(2) == 0) Press(1 + Below(3));
  }

 private:
  struct Packet {
    Mask mask;
    Seq seq;
    Mask channels = kEveryChannel;
    bool is_late = false;
  };

  int Below(int bound) { return static_cast<int>(random_() % static_cast<unsigned>(bound)); }
  int Pick(std::initializer_list<int> values) {
    return values.begin()[Below(static_cast<int>(values.size()))];
  }
  [[nodiscard]] bool Speaks(Dialect dialect) const { return weather_.dialect == dialect; }
  bool IsLost() { return Below(100) < weather_.lost_percent; }

  Device& Gateway() {
    Device loaded{.name = gateway_.name,
                  .channels = gateway_.channels,
                  .reported = gateway_.reported,
                  .ttl_ms = gateway_.ttl_ms,
                  .gap_ms = gateway_.gap_ms,
                  .retry_ms = gateway_.retry_ms,
                  .last_seq = gateway_.last_seq,
                  .due_us = gateway_.due_us,
                  .now_us = gateway_.now_us};
    EXPECT_TRUE(DecodeProgress(EncodeProgress(gateway_), loaded));
    EXPECT_TRUE(loaded == gateway_);
    Advance(gateway_, now_ms_ * kMillisecondUs);
    return gateway_;
  }

  // What people do.

  void Want(Wish wish) {
    if ((wish.on & kBlind) != 0) wanted_ &= ~kBlind;
    wanted_ = (wanted_ | wish.on) & ~wish.off;
    Set(Gateway(), wish);
  }

  void SetOne() {
    Want(WishFor(1 + Below(kWallOnlyChannel - 1), Below(2) == 0));
    if (in_touch_) {
      EXPECT_EQ(Desired(gateway_) & ~kGate, wanted_);
    }
  }

  void SetAllOfASilentPanel() {
    panel_ = static_cast<Mask>(Below(kLamps + 1));
    const auto on = static_cast<Mask>(Below(kLamps + 1));
    Want({.on = on, .off = kEveryChannel & ~on});
    Settle();
  }

  void PulseTheGate() { pulses_asked_ += Pulse(Gateway(), kGateChannel) ? 1 : 0; }

  // Without seq, neither a repeated command nor an overtaken report can be told from a press. With
  // single channels nothing can overwrite one.
  [[nodiscard]] bool CanSaveAPress() const {
    if (Speaks(Dialect::kChannels)) return true;
    return in_touch_ && reports_.empty() && (Speaks(Dialect::kMaskWithSeq) || !repeated_);
  }

  void Press(int channel) {
    panel_ ^= BitOf(channel);
    wanted_ ^= BitOf(channel);
    Hear({panel_, applied_, BitOf(channel)});
    EXPECT_EQ(Desired(gateway_) & ~kGate, wanted_) << "the press was not taken in";
  }

  // Mishaps.

  void Restart() {
    Drive(0);
    applied_ = wanted_ = 0;
  }

  void GoOffline(bool restarts) {
    SetOnline(Gateway(), false);
    may_lose_pulses_ |= !commands_.empty();
    commands_.clear();
    reports_.clear();
    in_touch_ = false;
    if (restarts) Restart();
    for (int sets = Below(3); sets > 0; --sets) {
      SetOne();
      Pass(Pick({0, 3000}));
    }
    if (Below(2) == 0) Hear({panel_, applied_});
    SetOnline(Gateway(), true);
    Hear({panel_, applied_});
    in_touch_ = true;
  }

  void RestartUnnoticed() {
    Restart();
    Hear({panel_, applied_});
    EXPECT_EQ(gateway_.reported, 0U);
  }

  // The panel has obeyed many commands since the backup, so it refuses the next.
  void RestoreABackup() {
    applied_ += 1000;
    panel_ = wanted_ = wanted_ ^ BitOf(kWallOnlyChannel);
    in_touch_ = false;
    may_lose_pulses_ = true;
  }

  // The gateway's two ends of the link.

  void Hear(Packet report) {
    heard_since_ = true;
    if (Speaks(Dialect::kChannels)) return ReportChannels(Gateway(), report.channels, report.mask);
    // A motor that seems to have been stopped is left so, and the panel has no such press.
    if (report.is_late && ((report.mask ^ gateway_.reported.value_or(0)) & kBlind) != 0) return;
    const bool has_seq = Speaks(Dialect::kMaskWithSeq);
    Report(Gateway(), report.mask, has_seq ? std::optional(report.seq) : std::nullopt);
    in_touch_ = !gateway_.offline;
  }

  void Check(const Command& command) {
    const Mask touched = Speaks(Dialect::kChannels) ? command.awaited : kEveryChannel;
    // A motor may have to wait for its partner.
    const bool pauses = gateway_.interlock_pause_ms != 0 || Speaks(Dialect::kChannels);
    const Mask excused = kGate | (pauses ? kBlind & wanted_ : 0);
    if (in_touch_) {
      EXPECT_EQ((command.mask ^ wanted_) & touched & ~excused, 0U) << "a lamp would flicker";
    }
    EXPECT_FALSE(gateway_.offline);
    EXPECT_GE(command.seq, last_sent_.seq);
    EXPECT_TRUE(command.seq > last_sent_.seq || command.mask == last_sent_.mask);
    EXPECT_GE(now_ms_ - sent_ms_, gateway_.gap_ms);
    EXPECT_TRUE(heard_since_ || now_ms_ - sent_ms_ >= gateway_.retry_ms) << "two in flight";
    EXPECT_LE(gateway_.commands.size(), kMaxCommands);
  }

  void Send(const Command& command) {
    Check(command);
    repeated_ |= ((command.mask ^ last_sent_.mask) & ~kGate) == 0;
    last_sent_ = {command.mask, command.seq};
    sent_ms_ = now_ms_;
    heard_since_ = false;
    command_ms_ = std::max(command_ms_, now_ms_ + Below(weather_.command_delay_ms));
    if (!Speaks(Dialect::kChannels)) {
      if (!IsLost()) commands_.emplace(command_ms_, last_sent_);
      return;
    }
    for (int channel = 1; channel <= kGateChannel; ++channel) {
      if ((command.awaited & BitOf(channel)) == 0 || IsLost()) continue;
      commands_.emplace(command_ms_, Packet{command.mask, command.seq, BitOf(channel)});
    }
  }

  // The panel.

  void Drive(Mask mask) {
    EXPECT_LT(std::popcount(mask & kBlind), 2) << "both motors are on";
    if ((panel_ & ~mask & kBlind) != 0) {
      last_motor_ = panel_ & kBlind;
      stopped_ms_ = now_ms_;
    }
    if ((mask & ~panel_ & kBlind & ~last_motor_) != 0) {
      EXPECT_GE(now_ms_ - stopped_ms_, gateway_.interlock_pause_ms) << "the motor reversed at once";
    }
    panel_ = mask;
  }

  void Apply(Packet command) {
    const bool is_repeat = command.seq <= applied_;
    const bool obeys = !Speaks(Dialect::kMaskWithSeq) || !is_repeat;
    if (obeys) Drive((panel_ & ~command.channels) | (command.mask & command.channels));
    applied_ = std::max(applied_, command.seq);
    if ((panel_ & kGate) != 0) {
      EXPECT_LE(++pulses_made_, pulses_asked_) << "a pulse was repeated";
      if (!Speaks(Dialect::kMaskWithLateEchoes) && Below(2) == 0) Tell(command.channels, false);
      panel_ &= ~kGate;
    }
    Tell(command.channels, is_repeat);
  }

  void Tell(Mask channels, bool is_repeat) {
    const Packet report{panel_, applied_, channels};
    if (Speaks(Dialect::kMaskWithLateEchoes) && is_repeat) {
      const std::int64_t late_ms = std::max(report_ms_, now_ms_) + Below(5000);
      reports_.emplace(late_ms, report)->second.is_late = true;
      return;
    }
    const int copies = Speaks(Dialect::kMaskWithLateEchoes) ? 1 : Pick({1, 1, 1, 2});
    for (int copy = 0; copy < copies; ++copy) {
      if (IsLost()) continue;
      // Reports that have a seq may overtake each other.
      report_ms_ = std::max(Speaks(Dialect::kMaskWithSeq) ? 0 : report_ms_,
                            now_ms_ + Below(weather_.report_delay_ms));
      reports_.emplace(report_ms_, report);
    }
  }

  // Does the next thing that happens by `until_ms`, and says whether there was one.
  bool Step(std::int64_t until_ms) {
    const auto first = [](const auto& link) { return link.empty() ? kNever : link.begin()->first; };
    const std::int64_t due_ms = gateway_.due_us ? *gateway_.due_us / kMillisecondUs : kNever;
    const std::int64_t next_ms = std::min({first(commands_), first(reports_), due_ms});
    if (next_ms > until_ms) return false;
    now_ms_ = std::max(now_ms_, next_ms);
    if (next_ms == first(commands_)) {
      Apply(commands_.extract(commands_.begin()).mapped());
    } else if (next_ms == first(reports_)) {
      Hear(reports_.extract(reports_.begin()).mapped());
    } else if (const auto command = TakeDue(Gateway())) {
      Send(*command);
    }
    return true;
  }

  void Pass(int duration_ms) {
    const std::int64_t until_ms = now_ms_ + duration_ms;
    while (!testing::Test::HasFailure() && Step(until_ms)) {
    }
    now_ms_ = until_ms;
  }

  void Settle() {
    Pass(300'000);
    repeated_ = false;
    if (!in_touch_) Hear({panel_, applied_});
    const bool hears_all = Speaks(Dialect::kMaskWithSeq) || weather_.lost_percent == 0;
    // A motor stays off for as long as a lost command for its partner could still arrive.
    if (!hears_all && (Gateway().expired & kBlind) != 0) {
      wanted_ &= panel_ | ~(gateway_.expired & kBlind);
      Hear({panel_, applied_, kBlind});
    }
    EXPECT_EQ(panel_, wanted_) << "wrong final state";
    EXPECT_EQ(Gateway().reported.value_or(kEveryChannel) & ~kGate, wanted_);
    EXPECT_TRUE(gateway_.intents.empty() && !gateway_.due_us);
    EXPECT_TRUE(!hears_all || gateway_.expired == 0) << gateway_.expired;
    if (weather_.lost_percent == 0 && !may_lose_pulses_) {
      EXPECT_EQ(pulses_made_, pulses_asked_);
    }
    pulses_made_ = pulses_asked_ = 0;
    may_lose_pulses_ = false;
  }

  static constexpr std::int64_t kNever = INT64_MAX;
  std::mt19937 random_;
  Weather weather_{};
  Device gateway_{.name = "hall", .channels = kGateChannel};
  Mask panel_ = 0;
  Seq applied_ = 0;
  Mask last_motor_ = 0;
  std::int64_t stopped_ms_ = 0;
  Mask wanted_ = 0;
  int pulses_asked_ = 0;
  int pulses_made_ = 0;
  bool may_lose_pulses_ = false;
  // Whether the gateway can know the channels that nobody has set.
  bool in_touch_ = true;
  std::multimap<std::int64_t, Packet> commands_;
  std::multimap<std::int64_t, Packet> reports_;
  Packet last_sent_{};
  bool repeated_ = false;
  bool heard_since_ = true;
  std::int64_t now_ms_ = 1'000'000;
  std::int64_t sent_ms_ = 0;
  std::int64_t command_ms_ = 0;
  std::int64_t report_ms_ = 0;
};

TEST(Model, EveryCommandIsWhatWasLastAskedAndThePanelEndsThere) {
  const auto first = static_cast<unsigned>(environment::Seed());
  const auto count = static_cast<unsigned>(environment::Scaled(1000));
  for (unsigned seed = first; seed <= first + count && !HasFailure(); ++seed) {
    SCOPED_TRACE(Concat("LOCKGRAPH_SEED=", seed));
    Home home(seed);
    for (int day = 0; day < 10 && !HasFailure(); ++day) home.LiveOneDay();
  }
}

}  // namespace
}  // namespace lockgraph::switches
