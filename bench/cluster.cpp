#include <algorithm>

#include "harness/command.h"
#include "harness/server.h"
#include "harness/sql.h"
#include "harness/timing.h"
#include "workloads/bare_nats.h"
#include "workloads/goals.h"
#include "workloads/hosts.h"

namespace lockgraph::bench {
namespace {

constexpr std::array kClusterDetectors = {"edge-chasing", "path-pushing", "centralized"};

class TwoHosts {
 public:
  TwoHosts(const ScratchFolder& folder, const std::string& url)
      : hosts_(folder, 2, {"--nats", url}) {}

  [[nodiscard]] const Connection& served() const { return a_.db; }

  [[nodiscard]] double RemoteUs(double seconds, bool of_release) const {
    Statement acquire(a_.db, "SELECT lock_acquire('order:7', -1, 'X', 'b')");
    Statement release(a_.db, "SELECT lock_release('order:7', 'X', 'b')");
    return MedianUs(seconds, [&] {
      const std::int64_t acquire_ns = TimeNs([&] { acquire.Run(); });
      const std::int64_t release_ns = TimeNs([&] { release.Run(); });
      return of_release ? release_ns : acquire_ns;
    });
  }

  // The connection at b closes the cycle and, with the lower priority, is its victim.
  [[nodiscard]] double DeadlockUs(double seconds, std::string_view detector) const {
    hosts_.Configure("deadlock", detector);
    Statement close(b_.db, "SELECT lock_acquire('x', 60000, 'X', 'a')");
    return MedianUs(seconds, [&] {
      b_.db.Execute("SELECT lock_acquire('y', -1, 'X', 'b')");
      a_.db.Execute(R"(SELECT lock_begin('T', 1); SELECT lock_request('T', 'x', 'X', 'a');
                       SELECT lock_request('T', 'y', 'X', 'b'))");
      // The search that T's wait began must not be the one that finds the cycle.
      Sleep(0.002);
      int status = SQLITE_OK;
      const std::int64_t ns = TimeNs([&] { status = close.Try(); });
      if (status == SQLITE_OK || !close.Error().starts_with("lockgraph: deadlock: ")) {
        GiveUp("the request that closed a cycle got: ", close.Error());
      }
      // One attempt that succeeds, as a connection that keeps losing comes to outrank the policy.
      b_.db.Execute("SELECT lock_release_all(), lock_acquire('y'), lock_release_all()");
      a_.db.Execute("SELECT lock_wait('T', 60000); SELECT lock_commit('T')");
      return ns;
    });
  }

  // Of the busier agent, while it keeps up the lease of one lock.
  [[nodiscard]] double IdlePercent(double seconds) const {
    a_.db.Execute("SELECT lock_acquire('idle', -1, 'X', 'b')");
    const double percent = hosts_.BusiestPercent(seconds);
    a_.db.Execute("SELECT lock_release_all()");
    return percent;
  }

 private:
  Hosts hosts_;
  const BenchHost& a_ = hosts_[0];
  const BenchHost& b_ = hosts_[1];
};

double LocalPairNs(const Connection& db, double seconds) {
  constexpr int kBatch = 1000;
  Statement acquire(db, "SELECT lock_acquire('order:7')");
  Statement release(db, "SELECT lock_release('order:7')");
  const std::int64_t start = NowNs();
  double pairs = 0;
  do {
    for (int pair = 0; pair < kBatch; ++pair) {
      acquire.Run();
      release.Run();
    }
    pairs += kBatch;
  } while (SecondsSince(start) < seconds);
  return SecondsSince(start) * 1e9 / pairs;
}

class ClusterCommand : public Command {
  std::vector<Option> Options() override {
    return {
        NumberOption("--rounds", "Rounds", rounds_, 1, 1000),
        NumberOption("--seconds", "Each measurement's time in a round", seconds_, 0.001, 60),
        NumberOption("--idle-seconds", "How long the agents are watched", idle_seconds_, 0.01, 600),
    };
  }

  void Run(Report& report) override {
    const ScratchFolder folder;
    const BareNats nats(folder);
    const TwoHosts hosts(folder, nats.url());
    Goals goals("cluster_goals", "Between hosts, beside the goals");
    MeasureTrips(nats, hosts, report, goals);

    const BenchHost alone(folder, "alone");
    const std::vector<double> pair_ns =
        InterleavedMedians("local pair", 5 * rounds_, 2, [&](std::size_t index) {
          return LocalPairNs(index == 0 ? alone.db : hosts.served(), seconds_ / 5);
        });
    goals.Add("local pair with no agent, ns", pair_ns[0]);
    goals.AtMost("local pair with an agent: time over that", pair_ns[1] / pair_ns[0], 1.05);
    goals.AtMost("idle agent, % of a core", hosts.IdlePercent(idle_seconds_), 1);
    goals.AddTo(report);
  }

  void MeasureTrips(const BareNats& nats, const TwoHosts& hosts, Report& report,
                    Goals& goals) const {
    struct Trip {
      std::string name;
      std::function<double()> measure;
      std::optional<double> most_round_trips;
    };
    std::vector<Trip> trips = {
        {"NATS request and reply", [&] { return nats.RoundTripUs(seconds_); }},
        {"remote acquire", [&] { return hosts.RemoteUs(seconds_, false); }, 2},
        {"remote release", [&] { return hosts.RemoteUs(seconds_, true); }}};
    for (const char* detector : kClusterDetectors) {
      trips.push_back({Concat("deadlock, ", detector),
                       [&, detector] { return hosts.DeadlockUs(seconds_, detector); }, 10});
    }
    const std::vector<double> us =
        InterleavedMedians("cluster", rounds_, trips.size(),
                           [&](std::size_t index) { return trips[index].measure(); });

    Table table = {"cluster", "Two hosts on loopback", {"what", "median_us", "round_trips"}};
    for (std::size_t index = 0; index < trips.size(); ++index) {
      const Trip& trip = trips[index];
      table.rows.push_back({trip.name, us[index], us[index] / us[0]});
      if (!trip.most_round_trips) continue;
      goals.AtMost(trip.name + ": round trips", us[index] / us[0], *trip.most_round_trips);
    }
    report.tables.push_back(table);
  }

  int rounds_ = 9;
  double seconds_ = 0.1;
  double idle_seconds_ = 3;
};

const Registration<ClusterCommand> kCluster("cluster",
                                            "Locks and deadlocks between hosts, beside bare NATS");

}  // namespace
}  // namespace lockgraph::bench
