#include "harness/command.h"
#include "harness/timing.h"
#include "workloads/goals.h"
#include "workloads/hosts.h"

namespace lockgraph::bench {
namespace {

constexpr std::array kCrowdDetectors = {"centralized", "edge-chasing", "path-pushing"};

// From the request that closes a ring over all the hosts until its victim knows. That is the one
// that closes it, which has the lowest priority.
double RingMs(const Hosts& hosts, std::size_t size, double stand_seconds) {
  const auto call = [&](const char* sql, std::size_t member, const auto&... more) {
    return hosts[member].db.Text(sql, Concat("T", member), more...);
  };
  const auto request = [&](std::size_t member, std::size_t name) {
    call("SELECT lock_request(?, ?, 'X', ?)", member, name, hosts[name].name);
  };
  for (std::size_t member = 0; member < size; ++member) {
    call("SELECT lock_begin(?, ?)", member, member + 1 < size ? 1 : 0);
    request(member, member);
  }
  for (std::size_t member = 0; member + 1 < size; ++member) request(member, member + 1);
  Sleep(stand_seconds);
  const std::int64_t start = NowNs();
  request(size - 1, 0);
  const std::string outcome = call("SELECT lock_wait(?, 60000)", size - 1);
  const double ms = SecondsSince(start) * 1e3;
  if (outcome != "aborted") GiveUp("the request that closed a ring is ", outcome);
  for (std::size_t member = 0; member < size; ++member) call("SELECT lock_rollback(?)", member);
  return ms;
}

// Transactions of host a, each with a lock of its own there, queue for one name at b.
void FormQueue(const Hosts& hosts, int waiters) {
  hosts[1].db.Execute("SELECT lock_acquire('hot', -1, 'X', 'b')");
  Statement join(hosts[0].db, R"(SELECT lock_begin(?1), lock_request(?1, ?1),
                                        lock_request(?1, 'hot', 'X', 'b'))");
  for (int waiter = 0; waiter < waiters; ++waiter) join.Run(Concat("W", waiter));
}

double MessagesForEachGrant(const Hosts& hosts, int waiters) {
  const std::int64_t before = hosts.Total("messages");
  FormQueue(hosts, waiters);
  hosts[1].db.Execute("SELECT lock_release_all()");
  Statement finish(hosts[0].db, "SELECT lock_wait(?1, 60000), lock_commit(?1)");
  for (int waiter = 0; waiter < waiters; ++waiter) {
    if (finish.Text(Concat("W", waiter)) != "granted") GiveUp("a waiter was not granted");
  }
  return static_cast<double>(hosts.Total("messages") - before) / waiters;
}

class Crowds : public Command {
  std::vector<Option> Options() override {
    return {
        NumberOption("--rounds", "Rings under each detector", rounds_, 1, 1000),
        NumberOption("--ring", "Members of a ring", ring_, 3, 100'000),
        NumberOption("--queue", "Waiters in the long queue", queue_, 10, 100'000),
        NumberOption("--idle-waiters", "Waiters while nothing happens", idle_waiters_, 1, 100'000),
        NumberOption("--seconds", "How long a chain stands, and a quarter of the idle time",
                     seconds_, 0.001, 600),
    };
  }

  void Run(Report& report) override {
    const ScratchFolder folder;
    const NatsServer nats(folder);
    const Hosts hosts(folder, 3, {"--nats", nats.url()});
    const std::vector<double> ring_ms =
        InterleavedMedians("crowds", rounds_, kCrowdDetectors.size(), [&](std::size_t index) {
          hosts.Configure("deadlock", kCrowdDetectors.at(index));
          return RingMs(hosts, static_cast<std::size_t>(ring_), seconds_);
        });
    Table table = {"crowds",
                   Concat("Three hosts: a ring of ", ring_, ", and queues of 10 and ", queue_),
                   {"detector", "ring_ms", "messages_each_short", "messages_each_long"}};
    Goals goals("crowd_goals", "Crowds between hosts, beside the goals");
    for (std::size_t index = 0; index < kCrowdDetectors.size(); ++index) {
      const char* detector = kCrowdDetectors.at(index);
      hosts.Configure("deadlock", detector);
      table.rows.push_back({detector, ring_ms[index], MessagesForEachGrant(hosts, 10),
                            MessagesForEachGrant(hosts, queue_)});
      if (index == 0) continue;
      goals.AtMost(Concat("ring, ", detector, ": time over centralized"),
                   ring_ms[index] / ring_ms[0], 3);
    }
    report.tables.push_back(table);

    hosts.Configure("deadlock", "edge-chasing");
    FormQueue(hosts, idle_waiters_);
    Sleep(2 * seconds_);
    goals.AtMost(Concat("agent with ", idle_waiters_, " idle waiters, % of a core"),
                 hosts.BusiestPercent(4 * seconds_), 5);
    if (hosts.Total("leases_lost") != 0 ||
        hosts[1].db.Integer("SELECT count(*) FROM lock_table") != idle_waiters_ + 1) {
      GiveUp("a lease was lost, though nothing failed");
    }
    goals.AddTo(report);
  }

  int rounds_ = 5;
  int ring_ = 1000;
  int queue_ = 1000;
  int idle_waiters_ = 10'000;
  double seconds_ = 1.5;
};

const Registration<Crowds> kCrowds("crowds", "Long rings and long queues between three hosts");

}  // namespace
}  // namespace lockgraph::bench
