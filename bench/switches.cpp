#include <algorithm>
#include <random>
#include <utility>

#include "harness/command.h"
#include "harness/workers.h"
#include "workloads/scenes.h"

namespace lockgraph::bench {
namespace {

constexpr auto kSwitchParts = std::to_array<std::string_view>({"scenes", "rate"});

class Switches : public Command {
  std::vector<Option> Options() override {
    std::vector<Option> options = {
        WordOption("--parts", "What to measure", parts_, kSwitchParts),
        WordOption("--ways", "Gateways to measure", ways_, kGateways),
        NumberOption("--clients", "Processes that set in a loop", clients_, 1, 1000),
        NumberOption("--devices", "Numbers of devices to set among", devices_, 1, 1'000'000),
        NumberOption("--rounds", "Interleaved rounds", rounds_, 1, 10'000),
        NumberOption("--seconds", "Time for each in a round", seconds_, 0.01, 60),
    };
    std::ranges::move(scenes_.Options(), std::back_inserter(options));
    return options;
  }

  void Run(Report& report) override {
    std::erase_if(ways_, [&](const std::string& way) {
      if (StartGateway(way, 1)) return false;
      report.notes.push_back(Concat("Left out ", way, ": there is no redis-server."));
      return true;
    });
    if (std::ranges::count(parts_, "scenes") > 0) MeasureScenes(report);
    if (std::ranges::count(parts_, "rate") > 0) MeasureRates(report);
  }

  void MeasureScenes(Report& report) const {
    Table table{"scenes",
                "Scenes of three requests at once",
                {"way", "scenes", "wrong_final_states", "lamps_flickered", "commands", "presses",
                 "kills", "sets_per_s", "p99_us"},
                {},
                {{Chart::Kind::kBars, "Panels left wrong", "way", "wrong_final_states", ""}}};
    for (const std::string& way : ways_) {
      Progress(Concat("scenes: ", way));
      const ScenesResult result = RunScenes(scenes_, *StartGateway(way, scenes_.panels()));
      table.rows.push_back({way, result.scenes, result.wrong_panels, result.flickered_lamps,
                            result.commands, result.presses, result.kills,
                            static_cast<double>(result.set_latency.count()) / result.busy_seconds,
                            result.set_latency.Microseconds(0.99)});
      if (way == kOurGateway && result.wrong_panels + result.flickered_lamps > 0) {
        report.failures.push_back(Concat("lockgraph left ", result.wrong_panels,
                                         " panels wrong, and ", result.flickered_lamps,
                                         " lamps flickered"));
      }
    }
    report.tables.push_back(std::move(table));
  }

  struct Trial {
    std::string way;
    int devices;
    int in_use;
    std::shared_ptr<Gateway> gateway;
    Histogram latency;
  };

  double SetsPerSecond(Trial& trial) const {
    const Crew crew{static_cast<std::size_t>(clients_), seconds_};
    const Shared<Histogram> latencies(crew.workers);
    const double seconds = RunWorkers(crew, [&](const Worker& worker) {
      const auto client = trial.gateway->Connect();
      std::mt19937_64 random(trial.latency.count() + worker.index());
      const auto below = [&](int bound) {
        return std::uniform_int_distribution(0, bound - 1)(random);
      };
      worker.Start();
      for (std::int64_t began_ns = NowNs(); worker.Running();) {
        client->Set(below(trial.in_use) * (trial.devices / trial.in_use), 1 + below(kPanelChannels),
                    below(2) == 1);
        const std::int64_t now_ns = NowNs();
        latencies[worker.index()].Add(now_ns - std::exchange(began_ns, now_ns));
      }
    });
    const std::uint64_t before = trial.latency.count();
    for (const Histogram& latency : latencies) trial.latency.Merge(latency);
    return static_cast<double>(trial.latency.count() - before) / seconds;
  }

  // Among many devices, once with as few in use as in the smallest trial and once with all.
  [[nodiscard]] std::vector<Trial> PlanTrials() const {
    const int fewest = std::ranges::min(devices_);
    std::vector<Trial> trials;
    for (const std::string& way : ways_) {
      if (way != kOurGateway && way != kRedisGateway) continue;
      for (const int devices : devices_) {
        const std::shared_ptr<Gateway> gateway = StartGateway(way, devices);
        if (way == kOurGateway && devices > fewest)
          trials.push_back({way, devices, fewest, gateway});
        trials.push_back({way, devices, devices, gateway});
      }
    }
    return trials;
  }

  void MeasureRates(Report& report) const {
    std::vector<Trial> trials = PlanTrials();
    const std::vector<double> rates =
        InterleavedMedians("sets", rounds_, trials.size(),
                           [&](std::size_t index) { return SetsPerSecond(trials[index]); });
    Table table{"rate",
                Concat("Sets in a loop, from ", clients_, " processes"),
                {"way", "devices", "in_use", "sets_per_s", "p50_us", "p99_us", "times_redis"}};
    for (std::size_t index = 0; index < trials.size(); ++index) {
      const Trial& trial = trials[index];
      Cell ratio;
      for (std::size_t other = 0; other < trials.size(); ++other) {
        if (trials[other].way == kRedisGateway && trials[other].in_use == trial.in_use) {
          ratio = rates[index] / rates[other];
        }
      }
      table.rows.push_back({trial.way, trial.devices, trial.in_use, rates[index],
                            trial.latency.Microseconds(0.5), trial.latency.Microseconds(0.99),
                            ratio});
    }
    report.tables.push_back(std::move(table));
  }

  Scenes scenes_;
  std::vector<std::string> parts_{kSwitchParts.begin(), kSwitchParts.end()};
  std::vector<std::string> ways_{kGateways.begin(), kGateways.end()};
  std::vector<int> devices_ = {100, 100'000};
  int clients_ = 3;
  int rounds_ = 5;
  double seconds_ = 1;
};

const Registration<Switches> kSwitches("switches", "Scenes on simulated panels, beside Redis");

}  // namespace
}  // namespace lockgraph::bench
