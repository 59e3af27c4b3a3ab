#pragma once

// Simulated panels behind a gateway. Each gets a scene, perhaps a press on the wall, and a second
// scene. A scene is three requests at once, from three processes, for three lamps.

#include <cstdint>
#include <vector>

#include "harness/command.h"
#include "harness/timing.h"
#include "workloads/gateways.h"

namespace lockgraph::bench {

struct Scenes {
  int scenes = 10'000;
  int pause_ms = 2000;
  int command_ms = 20;
  int report_ms = 100;
  int late_ms = 3000;
  double late_share = 0.1;
  double lost_share = 0.02;
  double press_share = 0.3;
  int kill_every = 200;
  int seed = 1;

  std::vector<Option> Options();
  [[nodiscard]] int panels() const { return (scenes + 1) / 2; }
};

struct ScenesResult {
  std::int64_t scenes = 0;
  std::int64_t wrong_panels = 0;
  std::int64_t flickered_lamps = 0;
  std::int64_t commands = 0;
  std::int64_t presses = 0;
  std::int64_t kills = 0;
  // Only the time in which a scene was under way.
  double busy_seconds = 0;
  Histogram set_latency;
};

ScenesResult RunScenes(const Scenes& scenes, Gateway& gateway);

}  // namespace lockgraph::bench
