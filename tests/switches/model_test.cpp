// A gateway, a panel and the link between them, driven from one seed. The link keeps commands in
// order, but delays, drops and repeats what it carries. Every step goes through the stored form.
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
constexpr Mask kBlind = 0b11000;

struct Weather {
  bool has_seq;
  int command_delay_ms;
  int report_delay_ms;
  int lost_percent;
  int gap_ms;
};

class Home {
 public:
  explicit Home(unsigned seed) : random_(seed) {
    weather_ = {seed % 2 == 0, Pick({1, 50, 1500}), Pick({1, 200, 3000}), Pick({0, 0, 20}),
                Pick({0, 0, 400})};
    gateway_.gap_ms = weather_.gap_ms;
    // Long enough that no run of losses outlasts an intent.
    gateway_.ttl_ms = 120'000;
    gateway_.interlocks = {kBlind};
  }

  // Sets in quick succession, with a press among them on a lamp that no set is for. Then calm, and
  // perhaps a press on a lamp that was set.
  void LiveOneDay() {
    const int sets = 1 + Below(12);
    const int press_after = Below(sets);
    for (int set = 0; set < sets; ++set) {
      SetOne();
      Pass(Pick({0, 0, 20, 700, 2500}));
      if (set == press_after && CanSaveAPress()) Press(kWallOnlyChannel);
    }
    Settle();
    if (Below(2) == 0) Press(1 + Below(3));
  }

 private:
  struct Packet {
    Mask mask;
    Seq seq;
  };

  int Below(int bound) { return static_cast<int>(random_() % static_cast<unsigned>(bound)); }
  int Pick(std::initializer_list<int> values) {
    return values.begin()[Below(static_cast<int>(values.size()))];
  }

  Device& Gateway() {
    Device loaded = gateway_;
    loaded.intents.clear();
    loaded.commands.clear();
    loaded.strays = {};
    EXPECT_TRUE(DecodeProgress(EncodeProgress(gateway_), loaded));
    EXPECT_TRUE(loaded == gateway_);
    Advance(gateway_, now_ms_ * kMillisecondUs);
    return gateway_;
  }

  void SetOne() {
    const Wish wish = WishFor(1 + Below(kWallOnlyChannel - 1), Below(2) == 0);
    if ((wish.on & kBlind) != 0) wanted_ &= ~kBlind;
    wanted_ = (wanted_ | wish.on) & ~wish.off;
    Set(Gateway(), wish);
    EXPECT_EQ(Desired(gateway_), wanted_);
  }

  // Without seq, neither a repeated command nor an overtaken report can be told from a press.
  [[nodiscard]] bool CanSaveAPress() const {
    return reports_.empty() && (weather_.has_seq || !repeated_);
  }

  void Press(int channel) {
    panel_ ^= BitOf(channel);
    wanted_ ^= BitOf(channel);
    Hear({panel_, applied_});
    heard_since_ = true;
    EXPECT_EQ(Desired(gateway_), wanted_) << "the press was not taken in";
  }

  void Hear(Packet report) {
    Report(Gateway(), report.mask, weather_.has_seq ? std::optional(report.seq) : std::nullopt);
  }

  void Send(const Command& command) {
    EXPECT_EQ(command.mask, wanted_) << "a lamp would flicker";
    EXPECT_LT(std::popcount(command.mask & kBlind), 2);
    EXPECT_GE(command.seq, last_sent_.seq);
    EXPECT_TRUE(command.seq > last_sent_.seq || command.mask == last_sent_.mask);
    EXPECT_GE(now_ms_ - sent_ms_, weather_.gap_ms);
    EXPECT_TRUE(heard_since_ || now_ms_ - sent_ms_ >= gateway_.retry_ms) << "two in flight";
    EXPECT_LE(gateway_.commands.size(), kMaxCommands);
    repeated_ |= command.mask == last_sent_.mask;
    last_sent_ = {command.mask, command.seq};
    sent_ms_ = now_ms_;
    heard_since_ = false;
    if (Below(100) < weather_.lost_percent) return;
    command_ms_ = std::max(command_ms_, now_ms_ + Below(weather_.command_delay_ms));
    commands_.emplace(command_ms_, last_sent_);
  }

  void Apply(Packet command) {
    if (!weather_.has_seq || command.seq > applied_) panel_ = command.mask;
    applied_ = command.seq;
    for (int copies = Pick({1, 1, 1, 2}); copies > 0; --copies) {
      if (Below(100) < weather_.lost_percent) continue;
      // Only reports that have a seq may overtake each other.
      report_ms_ =
          std::max(weather_.has_seq ? 0 : report_ms_, now_ms_ + Below(weather_.report_delay_ms));
      reports_.emplace(report_ms_, Packet{panel_, applied_});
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
      heard_since_ = true;
    } else if (const auto command = TakeDue(Gateway())) {
      Send(*command);
    }
    return true;
  }

  void Pass(int duration_ms) {
    const std::int64_t until_ms = now_ms_ + duration_ms;
    while (Step(until_ms)) {
    }
    now_ms_ = until_ms;
  }

  void Settle() {
    Pass(300'000);
    repeated_ = false;
    EXPECT_EQ(panel_, wanted_) << "wrong final state";
    EXPECT_EQ(Gateway().reported, wanted_);
    EXPECT_TRUE(gateway_.intents.empty() && !gateway_.due_us);
    if (weather_.has_seq || weather_.lost_percent == 0) {
      EXPECT_EQ(gateway_.expired, 0U);
    }
  }

  static constexpr std::int64_t kNever = INT64_MAX;
  std::mt19937 random_;
  Weather weather_{};
  Device gateway_{.name = "hall", .channels = kWallOnlyChannel, .reported = 0};
  Mask panel_ = 0;
  Seq applied_ = 0;
  Mask wanted_ = 0;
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
