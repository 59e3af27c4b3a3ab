#include "core/limits.h"

#include <sys/stat.h>
#include <unistd.h>

#include <ctime>
#include <deque>
#include <filesystem>
#include <random>

#include "harness/child.h"
#include "harness/command.h"
#include "harness/timing.h"
#include "managers/ours.h"
#include "workloads/bank.h"
#include "workloads/goals.h"

namespace lockgraph::bench {
namespace {

constexpr auto kLimitParts = std::to_array<std::string_view>(
    {"kill", "idle", "memory", "connections", "transactions", "cycles", "crowd", "history"});

void ExpectCount(std::int64_t found, std::int64_t expected, std::string_view what) {
  if (found != expected) GiveUp("expected ", expected, " ", what, ", found ", found);
}

std::int64_t GrantedLocks(const Ours& space) {
  return space.keeper().Integer("SELECT count(*) FROM lock_table WHERE state = 'granted'");
}

double DiskBytes(const ScratchFolder& folder) {
  double bytes = 0;
  for (const auto& file : std::filesystem::directory_iterator(folder.path())) {
    struct stat status {};
    Checked(stat(file.path().c_str(), &status), "stat");
    bytes += 512 * static_cast<double>(status.st_blocks);
  }
  return bytes;
}

// From SIGKILL of the holder until it is gone, and until the waiter's call returns.
std::pair<std::int64_t, std::int64_t> TimeKillNs(const Ours& space, double delay_seconds) {
  const auto await_rows = [&](std::string_view sql, Child& child) {
    Await(sql, [&] { return child.Finished() || space.keeper().Integer(sql) > 0; });
  };
  Child holder([&] {
    const Connection connection(space.database());
    connection.Execute("SELECT lock_acquire('job')");
    pause();
  });
  await_rows("SELECT count(*) FROM lock_table", holder);
  const Shared<std::int64_t> granted_ns;
  Child waiter([&] {
    const Connection connection(space.database());
    connection.Execute("SELECT lock_acquire('job', 30000)");
    *granted_ns = NowNs();
  });
  await_rows("SELECT count(*) FROM lock_waits", waiter);
  Sleep(delay_seconds);
  const std::int64_t killed_ns = NowNs();
  holder.Kill();
  const std::int64_t gone_ns = NowNs();
  waiter.Join();
  if (*granted_ns < killed_ns) GiveUp("a waiter was granted a lock whose holder was alive");
  return {gone_ns - killed_ns, *granted_ns - killed_ns};
}

class Limits : public Command {
  std::vector<Option> Options() override {
    return {
        WordOption("--parts", "What to measure", parts_, kLimitParts),
        NumberOption("--kills", "Holders to kill", kills_, 1, 10'000),
        NumberOption("--idle-seconds", "How long the idle waiter waits", idle_seconds_, 0.01, 600),
        NumberOption("--locks", "Locks to hold at once", locks_, 1, 4'000'000),
        NumberOption("--connections", "Connections to open at once", connections_, 1,
                     kMaxConnections - 1),
        NumberOption("--transactions", "Named transactions to keep at once", transactions_, 1,
                     1'000'000),
        NumberOption("--edges", "Sizes of the table for lock_cycles", edges_, 2, 10'000'000),
        NumberOption("--waiters", "Sizes of the crowd at one name", waiters_, 1, 100'000),
        NumberOption("--rounds", "Rounds of the bank with and without history", rounds_, 1, 1000),
        NumberOption("--seconds", "Time for each in a round", bank_.seconds, 0.01, 600),
    };
  }

  void Run(Report& report) override {
    for (const std::string& part : parts_) {
      Progress("limits: " + part);
      if (part == "kill") MeasureKills();
      if (part == "idle") MeasureIdleWaiter();
      if (part == "memory") MeasureMemory();
      if (part == "connections") MeasureConnections();
      if (part == "transactions") MeasureTransactions();
      if (part == "cycles") MeasureCycles();
      if (part == "crowd") MeasureCrowd();
      if (part == "history") MeasureHistory(report);
    }
    goals_.AddTo(report);
  }

  void MeasureKills() {
    const Ours space;
    // A waiter looks at its blockers from time to time, so kills must fall all over that period.
    std::mt19937 random(1);
    std::uniform_real_distribution delay_seconds(0.0, 0.2);
    Histogram dying;
    Histogram latency;
    for (int kill = 0; kill < kills_; ++kill) {
      const auto [gone_ns, granted_ns] = TimeKillNs(space, delay_seconds(random));
      dying.Add(gone_ns);
      latency.Add(granted_ns);
    }
    goals_.AtMost("killed holder to waiter's grant, median ms", latency.Microseconds(0.5) / 1e3, 2);
    goals_.Add("killed holder to waiter's grant, worst ms", latency.Microseconds(1) / 1e3);
    goals_.Add("killed holder to its parent's waitpid, median ms", dying.Microseconds(0.5) / 1e3);
  }

  void MeasureIdleWaiter() {
    const Ours space;
    space.keeper().Execute("SELECT lock_acquire('job')");
    const Shared<double> share;
    Child([&] {
      const Connection connection(space.database());
      Statement wait(connection, "SELECT lock_try('job', ?)");
      wait.Run(0);
      const std::int64_t start = NowNs();
      const std::clock_t cpu_start = std::clock();
      ExpectCount(wait.Integer(idle_seconds_ * 1e3), 0, "as the token of a lock that is held");
      *share = static_cast<double>(std::clock() - cpu_start) / CLOCKS_PER_SEC / SecondsSince(start);
    }).Join();
    goals_.AtMost("idle waiter, percent of a core", *share * 100, 1);
  }

  void MeasureMemory() {
    const Ours space;
    space.keeper().Execute("SELECT lock_acquire('job'); SELECT lock_release('job')");
    const double fresh_disk_bytes = DiskBytes(space.folder());
    goals_.AtMost("fresh side files, kB of disk", fresh_disk_bytes / 1e3, 1000);

    const std::int64_t used_before = space.keeper().Stat("bytes_used");
    Statement acquire(space.keeper(), "SELECT lock_acquire(?)");
    const auto names = MakeNames(static_cast<std::size_t>(locks_));
    const std::int64_t start = NowNs();
    for (const LockName& name : names) acquire.Run(name.text);
    const double seconds = SecondsSince(start);
    ExpectCount(GrantedLocks(space), locks_, "locks");

    double name_bytes = 0;
    for (const LockName& name : names) name_bytes += static_cast<double>(name.text.size());
    const auto used = static_cast<double>(space.keeper().Stat("bytes_used") - used_before);
    const std::string figure = Cell(locks_).Text() + " locks, ";
    goals_.AtMost(figure + "bytes each beyond the name", (used - name_bytes) / locks_, 150);
    goals_.Add(figure + "MB of disk", DiskBytes(space.folder()) / 1e6);
    goals_.Add(figure + "ns to take each", seconds * 1e9 / locks_);
  }

  void MeasureConnections() {
    const Ours space;
    std::deque<Connection> connections;
    const std::int64_t start = NowNs();
    for (int index = 0; index < connections_; ++index) {
      connections.emplace_back(space.database()).Integer("SELECT lock_acquire(?)", index);
    }
    goals_.Add(Cell(connections_).Text() + " connections, us to open each and lock",
               SecondsSince(start) * 1e6 / connections_);
    ExpectCount(GrantedLocks(space), connections_, "locks");
    connections.clear();
    ExpectCount(GrantedLocks(space), 0, "locks after closing");
  }

  void MeasureTransactions() {
    const Ours space;
    Statement begin(space.keeper(), "SELECT lock_request(lock_begin('t' || ?1), ?1)");
    Statement commit(space.keeper(), "SELECT lock_commit('t' || ?)");
    const auto microseconds_each = [&](Statement& statement) {
      const std::int64_t start = NowNs();
      for (int index = 0; index < transactions_; ++index) statement.Run(index);
      return SecondsSince(start) * 1e6 / transactions_;
    };
    const std::string figure = Cell(transactions_).Text() + " named transactions, us to ";
    goals_.Add(figure + "begin each and lock", microseconds_each(begin));
    ExpectCount(GrantedLocks(space), transactions_, "locks");
    goals_.Add(figure + "commit each", microseconds_each(commit));
    ExpectCount(GrantedLocks(space), 0, "locks after the commits");
  }

  // One ring through all the edges, with its rows in random order.
  void MeasureCycles() {
    for (const int edges : edges_) {
      const Connection connection(":memory:");
      Statement(connection,
                "CREATE TABLE edges AS WITH RECURSIVE n(i) AS "
                "(SELECT 0 UNION ALL SELECT i + 1 FROM n WHERE i + 1 < ?1) "
                "SELECT 'T' || i AS waiter, 'T' || ((i + 1) % ?1) AS blocker "
                "FROM n ORDER BY random()")
          .Run(edges);
      const std::int64_t start = NowNs();
      const std::string members = connection.Text("SELECT members FROM lock_cycles('edges')");
      goals_.Add(Concat("lock_cycles on ", Cell(edges).Text(), " edges, ns each"),
                 SecondsSince(start) * 1e9 / edges);
      ExpectCount(connection.Integer("SELECT json_array_length(?)", members), edges, "members");
    }
  }

  void MeasureCrowd() {
    for (const int waiters : waiters_) {
      const Ours space;
      Statement request(space.keeper(), "SELECT lock_request(lock_begin('t' || ?), 'hot')");
      for (int index = 0; index <= waiters; ++index) request.Run(index);
      const std::int64_t start = NowNs();
      const std::string status = space.keeper().Text("SELECT lock_status()");
      goals_.Add(Concat("lock_status with ", Cell(waiters).Text(), " waiters for one name, ms"),
                 SecondsSince(start) * 1e3);
      ExpectCount(space.keeper().Integer("SELECT json_array_length(?, '$.lock_table')", status),
                  waiters + 1, "requests");
    }
  }

  void MeasureHistory(Report& report) {
    std::int64_t deadlocks = 0;
    std::int64_t dropped = 0;
    const auto rates = InterleavedMedians("history", rounds_, 2, [&](std::size_t keeps_history) {
      Ours space;
      if (keeps_history == 0) space.Configure("history_rows", "0");
      const BankResult result = RunBank(bank_, space);
      result.Audit("under lockgraph", report);
      if (keeps_history != 0) {
        deadlocks += space.keeper().Stat("deadlocks");
        dropped += space.keeper().Stat("history_dropped");
      }
      return result.CommitsPerSecond();
    });
    goals_.AtLeast("contended bank, rate with history over without", rates[1] / rates[0], 0.9);
    const double seconds = rounds_ * bank_.seconds;
    goals_.Add("the same, deadlocks a second", static_cast<double>(deadlocks) / seconds);
    goals_.Add("the same, events dropped a second", static_cast<double>(dropped) / seconds);
  }

  std::vector<std::string> parts_{kLimitParts.begin(), kLimitParts.end()};
  int kills_ = 31;
  double idle_seconds_ = 2;
  int locks_ = 1'000'000;
  int connections_ = 1000;
  int transactions_ = 10'000;
  std::vector<int> edges_ = {100'000, 1'000'000};
  std::vector<int> waiters_ = {900, 3000, 30'000};
  int rounds_ = 7;
  Bank bank_{.processes = 8, .accounts = 16, .seconds = 1};
  Goals goals_{"limits", "Recovery, idleness and size"};
};

const Registration<Limits> kLimits("limits", "A killed holder, an idle waiter, and large counts");

}  // namespace
}  // namespace lockgraph::bench
