// Two ends of a channel over a network that loses, delays, repeats and cuts, with clocks that
// disagree.

#include "protocol/channel.h"

#include <gtest/gtest.h>

#include <array>
#include <map>
#include <random>

namespace lockgraph::protocol {
namespace {

constexpr std::int64_t kStepNs = 5'000'000;
constexpr std::int64_t kLeaseNs = 2'000'000'000;

class TwoHosts {
 public:
  struct Host {
    Channel channel;
    std::int64_t clock_offset_ns;
    std::vector<std::string> got;
  };

  explicit TwoHosts(std::uint64_t seed) : random_(seed) {}

  void Run(std::int64_t duration_ns) {
    for (const std::int64_t end_ns = now_ns_ + duration_ns; now_ns_ < end_ns; now_ns_ += kStepNs) {
      for (std::size_t from = 0; from < 2; ++from) {
        while (const auto frame = hosts[from].channel.NextFrame(ClockOf(from), room, true)) {
          Carry(1 - from, *frame);
        }
        if (const auto frame = hosts[from].channel.NextRenewal(ClockOf(from))) {
          Carry(1 - from, *frame);
        }
      }
      while (!flying_.empty() && flying_.begin()->first <= now_ns_) {
        const auto [to, bytes] = flying_.extract(flying_.begin()).mapped();
        hosts[to].channel.Accept(std::get<wire::Frame>(wire::DecodePacket(bytes)), ClockOf(to));
        while (auto letter = hosts[to].channel.TakeLetter()) hosts[to].got.push_back(*letter);
      }
      CheckLeaseEndsFirst(0);
      CheckLeaseEndsFirst(1);
    }
  }

  [[nodiscard]] std::int64_t ClockOf(std::size_t host) const {
    return now_ns_ + hosts.at(host).clock_offset_ns;
  }
  [[nodiscard]] bool Lapsed(std::size_t host) const {
    return hosts.at(host).channel.HasLapsed(ClockOf(host));
  }

  std::array<Host, 2> hosts = {Host{{11, kLeaseNs}, 1}, Host{{22, 2 * kLeaseNs}, 987'654'321'000}};
  std::array<unsigned, 2> percent_lost_towards = {0, 0};
  std::uint64_t longest_delay_ns = 1;
  std::size_t room = 4000;

 private:
  void Carry(std::size_t to, const wire::Frame& frame) {
    for (int copies = random_() % 10 == 0 ? 2 : 1; copies > 0; --copies) {
      if (random_() % 100 < percent_lost_towards.at(to)) continue;
      const auto delay_ns = static_cast<std::int64_t>(random_() % longest_delay_ns);
      flying_.emplace(now_ns_ + delay_ns, std::pair(to, wire::EncodePacket(frame)));
    }
  }

  void CheckLeaseEndsFirst(std::size_t origin) const {
    const Host& holder = hosts.at(origin);
    const Host& home = hosts.at(1 - origin);
    if (holder.channel.lease_until_ns() == 0) return;
    ASSERT_LE(holder.channel.lease_until_ns() - holder.clock_offset_ns + kLeaseNs / 4,
              home.channel.keep_until_ns() - home.clock_offset_ns);
  }

  std::mt19937_64 random_;
  std::int64_t now_ns_ = 0;
  std::multimap<std::int64_t, std::pair<std::size_t, std::string>> flying_;
};

TEST(Channel, DeliversEveryLetterOnceAndInOrderOnABadNetwork) {
  for (std::uint64_t seed = 1; seed <= 20; ++seed) {
    SCOPED_TRACE(Concat("seed ", seed));
    TwoHosts net(seed);
    net.percent_lost_towards = {10, 10};
    net.longest_delay_ns = 30'000'000;
    std::vector<std::string> sent;
    for (std::size_t letter = 0; letter < 40; ++letter) {
      sent.push_back(Concat(letter, std::string(letter * seed % 7 * 1000, 'x')));
      for (auto& host : net.hosts) host.channel.Send(sent.back());
      net.Run(20 * kStepNs);
    }
    net.Run(3 * kLeaseNs);
    EXPECT_EQ(net.hosts[0].got, sent);
    EXPECT_EQ(net.hosts[1].got, sent);
    EXPECT_FALSE(net.Lapsed(0) || net.Lapsed(1));
  }
}

TEST(Channel, LapsesAtBothEndsWhenEitherDirectionIsCutAndStaysSo) {
  for (std::uint64_t seed = 1; seed <= 20; ++seed) {
    SCOPED_TRACE(Concat("seed ", seed));
    TwoHosts net(seed);
    net.longest_delay_ns = seed * 20'000'000;
    net.Run(kLeaseNs);
    ASSERT_GT(net.hosts[0].channel.lease_until_ns(), net.ClockOf(0));
    net.percent_lost_towards.at(seed % 2) = 100;
    net.Run(5 * kLeaseNs);
    EXPECT_TRUE(net.Lapsed(0) && net.Lapsed(1));

    net.percent_lost_towards = {0, 0};
    net.hosts[0].channel.Send("late");
    net.Run(kLeaseNs);
    EXPECT_TRUE(net.hosts[1].got.empty());
  }
}

TEST(Channel, ANewEndIgnoresTheOldOnesFrames) {
  TwoHosts net(1);
  net.Run(kLeaseNs);
  net.hosts[0].channel.Send("for the old end");
  net.hosts[1].channel = {33, kLeaseNs};
  const auto frame = net.hosts[0].channel.NextFrame(net.ClockOf(0), net.room, true);
  ASSERT_TRUE(frame);
  EXPECT_FALSE(net.hosts[1].channel.Accept(*frame, net.ClockOf(1)));
  EXPECT_FALSE(net.hosts[1].channel.TakeLetter());
}

TEST(Channel, CarriesALetterLargerThanItsWindow) {
  TwoHosts net(1);
  net.room = kMaxFrameBytes;
  const std::string letter(std::size_t{5} << 20, 'r');
  net.hosts[0].channel.Send(letter);
  net.Run(kLeaseNs);
  EXPECT_TRUE(net.hosts[1].got == std::vector{letter});
}

TEST(Channel, RenewalsAloneKeepTheLeasesAndLittleIsRepeatedToABusyEnd) {
  TwoHosts net(1);
  net.Run(kLeaseNs);
  Channel& sender = net.hosts[0].channel;
  Channel& busy = net.hosts[1].channel;
  const std::string letter(std::size_t{1} << 20, 'r');
  sender.Send(letter);
  std::size_t piled_up = 0;
  for (std::int64_t passed_ns = 0; passed_ns < 5 * kLeaseNs; passed_ns += kStepNs) {
    const std::int64_t here_ns = net.ClockOf(0) + passed_ns;
    const std::int64_t there_ns = net.ClockOf(1) + passed_ns;
    while (const auto frame = sender.NextFrame(here_ns, kMaxFrameBytes, true)) {
      piled_up += frame->bytes.size();
    }
    if (const auto frame = sender.NextRenewal(here_ns)) busy.Accept(*frame, there_ns);
    if (const auto frame = busy.NextRenewal(there_ns)) sender.Accept(*frame, here_ns);
    ASSERT_GT(sender.lease_until_ns(), here_ns);
    ASSERT_GT(busy.lease_until_ns(), there_ns);
  }
  EXPECT_LT(piled_up, 2 * letter.size());
}

TEST(Wire, RefusesEveryCutOfAPacketAndAnotherVersion) {
  std::string bytes = wire::EncodePacket(wire::Hello{.host = "a", .sites = {"x", "y"}});
  for (std::size_t size = 0; size < bytes.size(); ++size) {
    EXPECT_THROW(wire::DecodePacket(bytes.substr(0, size)), Error) << size;
  }
  EXPECT_EQ(std::get<wire::Hello>(wire::DecodePacket(bytes)).sites.size(), 2U);
  ++bytes[1];
  EXPECT_THROW(wire::DecodePacket(bytes), Error);
}

}  // namespace
}  // namespace lockgraph::protocol
