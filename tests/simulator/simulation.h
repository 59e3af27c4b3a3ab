#pragma once

#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <cstddef>
#include <deque>
#include <vector>

#include "protocol/detector.h"
#include "simulator/world.h"

namespace lockgraph::testing {

// The production detectors on a World, joined by a network that its caller drives. It throws where
// a detector does what the oracle forbids.
class Simulation {
 public:
  Simulation(World& world, Method method)
      : world_(world), method_(method), states_(world.sites()) {}

  // Resolves each site's own cycles, then starts the rounds that the new edges call for.
  void React();
  void Start(SiteId site, TxnId node);
  void StartAll();
  void Tick();
  // A site loses its state when it stops.
  void SetUp(SiteId site, bool up);
  void Deliver(std::size_t index);
  void DeliverAll();

  // What finding a cycle has cost, leaving out what was then done about it.
  [[nodiscard]] std::size_t SearchMessages() const;
  [[nodiscard]] std::size_t Sent(protocol::Kind kind) const { return sent_[Index(kind)]; }

  protocol::Config config;
  // Puts messages and states through the codec at every step.
  bool through_bytes = false;
  // A victim keeps its holds, as a connection does.
  bool victims_keep_holds = false;
  std::deque<protocol::Message> network;

  // Of the detectors, not of cycles within a site.
  std::vector<TxnId> victims;
  std::size_t phantoms = 0;
  std::size_t passes = 0;
  // The edges and queue entries that search messages carried, and the most that one site received.
  std::size_t entries_sent = 0;
  [[nodiscard]] std::size_t BusiestSite() const;

 private:
  template <typename Call>
  void Step(SiteId site, Call call);
  void Apply(const protocol::Action& action);
  void Count(const protocol::Message& message);
  void ResolveWithin(SiteId site);

  World& world_;
  Method method_;
  std::vector<protocol::DetectorState> states_;
  std::array<std::size_t, protocol::kKindWords.size()> sent_{};
  std::map<SiteId, std::size_t> received_;
};

inline std::string MethodName(const ::testing::TestParamInfo<Method>& info) {
  std::string name(Word(info.param));
  std::ranges::replace(name, '-', '_');
  return name;
}

}  // namespace lockgraph::testing
