// The rules where they turn on time, which the tests through SQL cannot hold still.
#include "switches/rules.h"

#include <gtest/gtest.h>

#include "switches/encoding.h"

namespace lockgraph::switches {
namespace {

class Rules : public testing::Test {
 protected:
  void At(std::int64_t time_ms) { Advance(hall_, time_ms * kMillisecondUs); }
  void Turn(int channel, bool is_on) { Set(hall_, WishFor(channel, is_on)); }
  std::optional<Mask> Sent() {
    const auto command = TakeDue(hall_);
    return command ? std::optional(command->mask) : std::nullopt;
  }
  void Hear(Mask mask, std::optional<Seq> seq = std::nullopt) { Report(hall_, mask, seq); }

  Device hall_{.name = "hall", .channels = 8, .reported = 0};
};

TEST_F(Rules, AnIntentOutlastsAReportThatIsThreeSecondsLate) {
  Turn(1, true);
  EXPECT_EQ(Sent(), 0b001U);
  At(3000);
  Turn(2, true);
  EXPECT_EQ(Sent(), 0b011U);
}

TEST_F(Rules, TrafficOnOneChannelDoesNotKeepAnothersIntentAlive) {
  Turn(1, true);
  for (int second = 0; second < 30; ++second) {
    At(second * 1000L);
    ASSERT_EQ(StatusOf(hall_, 1), Status::kPending);
    Turn(2, second % 2 == 0);
    Hear(Sent().value() & 0b10, hall_.last_seq);
  }
  At(30'000);
  EXPECT_EQ(StatusOf(hall_, 1), Status::kExpired);
  EXPECT_EQ(StatusOf(hall_, 2), Status::kConfirmed);
  EXPECT_EQ(Sent(), std::nullopt);
}

TEST_F(Rules, AGapMergesTheSetsThatFallInsideIt) {
  hall_.gap_ms = 2000;
  Turn(1, true);
  Hear(Sent().value());
  Turn(2, true);
  At(1999);
  Turn(3, true);
  EXPECT_EQ(Sent(), std::nullopt);
  At(2000);
  EXPECT_EQ(Sent(), 0b111U);
}

TEST_F(Rules, ADeviceThatRefusesIsAskedOnlyOnceInEachRetryTime) {
  Turn(1, true);
  Sent();
  Hear(0, 1);
  At(999);
  EXPECT_EQ(Sent(), std::nullopt);
  At(1000);
  EXPECT_EQ(Sent(), 0b1U);
}

TEST_F(Rules, AQueuedCommandLosesAnIntentThatExpires) {
  Turn(1, true);
  At(20'000);
  Turn(2, true);
  At(30'000);
  EXPECT_EQ(Sent(), 0b10U);
}

TEST_F(Rules, ALostCommandHoldsUpAConfirmationOnlyForTheTimeToLive) {
  Turn(1, true);
  Sent();
  At(5000);
  Turn(2, true);
  Hear(Sent().value());
  At(29'999);
  EXPECT_EQ(StatusOf(hall_, 1), Status::kConfirmed);
  EXPECT_EQ(StatusOf(hall_, 2), Status::kPending);
  EXPECT_EQ(Sent(), std::nullopt);
  At(30'000);
  EXPECT_EQ(StatusOf(hall_, 2), Status::kConfirmed);
}

TEST_F(Rules, ACommandThatLeftTheHistoryStillExplainsAReport) {
  Turn(1, true);
  Sent();
  for (int second = 1; second <= 20; ++second) {
    At(second * 1000L);
    Turn(1, false);
    Sent();
  }
  ASSERT_GT(hall_.commands.front().seq, 1);
  Hear(0b1);
  EXPECT_EQ(Desired(hall_), 0U);
}

TEST_F(Rules, AClockThatIsSetBackDelaysNothing) {
  At(3'600'000);
  Turn(1, true);
  Sent();
  At(0);
  EXPECT_EQ(Sent(), std::nullopt);
  At(1000);
  EXPECT_EQ(Sent(), 0b1U);
  At(30'000);
  EXPECT_EQ(StatusOf(hall_, 1), Status::kExpired);
}

TEST_F(Rules, ThePauseCountsFromTheReportOfOffAndHoldsUpNoLamp) {
  hall_.interlock_pause_ms = 500;
  SetInterlocks(hall_, {0b11});
  Hear(0b01);
  Turn(2, true);
  EXPECT_EQ(Sent(), 0U);
  At(900);
  Hear(0);
  Turn(3, true);
  EXPECT_EQ(Sent(), 0b100U);
  Hear(0b100);
  At(1399);
  EXPECT_EQ(Sent(), std::nullopt);
  EXPECT_EQ(hall_.due_us, 1400 * kMillisecondUs);
  At(1400);
  EXPECT_EQ(Sent(), 0b110U);
}

TEST_F(Rules, AMotorThatWasStoppedAtTheWallRestsToo) {
  hall_.interlock_pause_ms = 500;
  SetInterlocks(hall_, {0b11});
  Hear(0b01);
  Hear(0);
  Turn(1, true);
  EXPECT_EQ(Desired(hall_), 0b01U);
  EXPECT_EQ(hall_.commands.back().mask, 0b01U) << "the same way needs no pause";
  Turn(2, true);
  Hear(Sent().value());
  At(499);
  EXPECT_EQ(Sent(), std::nullopt);
  At(500);
  EXPECT_EQ(Sent(), 0b10U);
}

TEST_F(Rules, AMotorThatIsOnlyRememberedAsRunningIsNotStartedByALampsCommand) {
  hall_.interlock_pause_ms = 500;
  SetInterlocks(hall_, {0b11});
  Hear(0b01);
  SetOnline(hall_, true);
  Turn(3, true);
  EXPECT_EQ(Sent(), 0b100U);
}

TEST_F(Rules, ACommandThatWasForgottenOnComingOnlineIsNoPress) {
  Turn(1, true);
  Sent();
  Turn(1, false);
  SetOnline(hall_, true);
  Hear(0);
  EXPECT_EQ(Sent(), 0U);
  Hear(0b1);
  EXPECT_EQ(Desired(hall_), 0U);
}

TEST_F(Rules, WhatLooksLikeALateEchoNeverRestartsAMotor) {
  SetInterlocks(hall_, {0b11});
  Turn(3, true);
  Sent();
  At(1000);
  Hear(Sent().value());
  Turn(1, true);
  Hear(Sent().value());
  Hear(0b100);
  At(5000);
  EXPECT_EQ(Sent(), std::nullopt);
}

TEST_F(Rules, AnEchoThatNeverComesIsNotAwaitedForEver) {
  Turn(1, true);
  Sent();
  At(1000);
  Hear(Sent().value());
  Turn(2, true);
  Hear(Sent().value());
  At(31'000);
  Hear(0b01);
  EXPECT_EQ(Desired(hall_), 0b01U);
}

TEST_F(Rules, AStoredFormThatIsCutShortIsRefusedAndNoChangedByteBreaksTheRules) {
  hall_.interlock_pause_ms = 5000;
  SetInterlocks(hall_, {0b1100});
  for (int second = 0; second < 20; ++second) {
    At(second * 1000L);
    Turn(second % 4 + 1, second % 3 == 0);
    Sent();
  }
  const std::string bytes = EncodeProgress(hall_);
  int whole_prefixes = 0;
  for (std::size_t index = 0; index < bytes.size(); ++index) {
    Device loaded = hall_;
    whole_prefixes += DecodeProgress(bytes.substr(0, index), loaded) ? 1 : 0;
    for (const char byte : {'\0', '\1', '\3', '\x7f', '\xff'}) {
      std::string damaged = bytes;
      damaged[index] = byte;
      if (!DecodeProgress(damaged, loaded)) continue;
      Advance(loaded, 21'000 * kMillisecondUs);
      EXPECT_LE(TakeDue(loaded).value_or(Command()).mask, AllOf(8));
      EXPECT_LE(loaded.commands.size(), kMaxCommands);
    }
  }
  EXPECT_EQ(whole_prefixes, 1) << "only where version 1 ends";
}

}  // namespace
}  // namespace lockgraph::switches
