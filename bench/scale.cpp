#include <unistd.h>

#include <ctime>
#include <deque>
#include <thread>

#include "core/limits.h"
#include "harness/child.h"
#include "harness/command.h"
#include "harness/timing.h"
#include "managers/ours.h"
#include "workloads/goals.h"

namespace lockgraph::bench {
namespace {

constexpr auto kScaleParts = std::to_array<std::string_view>({"holders", "holds", "sleepers"});

// What each cost is compared with.
constexpr int kFew = 10;
constexpr int kCallsInRound = 500;

double NanosecondsEach(const std::function<void()>& call) {
  const std::int64_t start = NowNs();
  for (int done = 0; done < kCallsInRound; ++done) call();
  return SecondsSince(start) * 1e9 / kCallsInRound;
}

// Threads that each wait for the name that is their number, until they get it or are interrupted.
class Sleepers {
 public:
  Sleepers(const Ours& space, int count) : ended_ns_(static_cast<std::size_t>(count)) {
    for (int index = 0; index < count; ++index) connections_.emplace_back(space.database());
    for (std::size_t index = 0; index < connections_.size(); ++index) {
      threads_.emplace_back([this, index] {
        static_cast<void>(Statement(connections_[index], "SELECT lock_acquire(?)").Try(index));
        ended_ns_[index] = NowNs();
      });
    }
  }
  ~Sleepers() { Interrupt(); }
  Sleepers(const Sleepers&) = delete;
  Sleepers& operator=(const Sleepers&) = delete;

  std::int64_t AwaitEnd(std::size_t index) {
    threads_[index].join();
    return ended_ns_[index];
  }

  void Interrupt() {
    for (const Connection& connection : connections_) sqlite3_interrupt(connection.handle());
    threads_.clear();
  }

 private:
  std::vector<std::int64_t> ended_ns_;
  std::deque<Connection> connections_;
  std::vector<std::jthread> threads_;
};

class Scale : public Command {
  std::vector<Option> Options() override {
    return {
        WordOption("--parts", "What to measure", parts_, kScaleParts),
        NumberOption("--holders", "Shared holders of one name", holders_, 1, 1'000'000),
        NumberOption("--holds", "Other holds of the connection", holds_, 1, 1'000'000),
        NumberOption("--rounds", "Interleaved rounds of those two", rounds_, 1, 10'000),
        NumberOption("--sleepers", "Idle waiters", sleepers_, 1, kMaxConnections / 2 - 1),
        NumberOption("--kills", "Of their holders, those that are processes to kill", kills_, 1,
                     kMaxConnections / 2 - 1),
        NumberOption("--idle-seconds", "How long they settle, and are then measured", idle_seconds_,
                     0.01, 600),
    };
  }

  void Run(Report& report) override {
    for (const std::string& part : parts_) {
      Progress("scale: " + part);
      if (part == "holders") MeasureHolders();
      if (part == "holds") MeasureHolds();
      if (part == "sleepers") MeasureSleepers();
    }
    goals_.AddTo(report);
  }

  void MeasureHolders() {
    const Ours space;
    Statement hold(space.keeper(), "SELECT lock_request(lock_begin(), ?, 'S')");
    for (int index = 0; index < kFew + holders_; ++index) hold.Run(index < kFew ? 0 : 1);
    Statement pair(space.keeper(), "SELECT lock_acquire(?1, 0, 'S'), lock_release(?1)");
    const auto costs = InterleavedMedians("holders", rounds_, 2, [&](std::size_t name) {
      return NanosecondsEach([&] { pair.Run(name); });
    });
    goals_.AtMost(Concat("shared lock beside ", Cell(holders_).Text(), " holders, over ", kFew),
                  costs[1] / costs[0], 1.5);
  }

  void MeasureHolds() {
    const Ours space;
    const std::array connections = {Connection(space.database()), Connection(space.database())};
    for (int index = 0; index < kFew + holds_; ++index) {
      connections.at(index < kFew ? 0 : 1).Integer("SELECT lock_acquire(?)", index);
    }
    const auto costs = InterleavedMedians("holds", rounds_, 2, [&](std::size_t index) {
      Statement begin(connections.at(index), "BEGIN");
      Statement acquire(connections.at(index), "SELECT lock_acquire_xact('x')");
      Statement commit(connections.at(index), "COMMIT");
      return NanosecondsEach([&] {
        for (Statement* statement : {&begin, &acquire, &commit}) statement->Run();
      });
    });
    goals_.AtMost(Concat("transaction beside ", Cell(holds_).Text(), " own holds, over ", kFew),
                  costs[1] / costs[0], 1.5);
  }

  void MeasureSleepers() {
    const Ours space;
    const auto await_rows = [&](std::string_view table, int rows) {
      Await(table,
            [&] { return space.keeper().Integer(Concat("SELECT count(*) FROM ", table)) == rows; });
    };
    std::deque<Child> holders;
    for (int index = 0; index < sleepers_; ++index) {
      if (index >= kills_) {
        space.keeper().Integer("SELECT lock_acquire(?)", index);
        continue;
      }
      holders.emplace_back([&] {
        const Connection connection(space.database());
        connection.Integer("SELECT lock_acquire(?)", index);
        pause();
      });
    }
    await_rows("lock_table", sleepers_);
    Sleepers sleepers(space, sleepers_);
    await_rows("lock_waits", sleepers_);
    Sleep(idle_seconds_);

    const std::string figure = Cell(sleepers_).Text() + " idle waiters, ";
    const std::int64_t start = NowNs();
    const std::clock_t cpu_start = std::clock();
    Sleep(idle_seconds_);
    const double cpu_seconds = static_cast<double>(std::clock() - cpu_start) / CLOCKS_PER_SEC;
    goals_.AtMost(figure + "percent of a core", 100 * cpu_seconds / SecondsSince(start), 5);

    constexpr std::size_t kMostKillsTimed = 31;
    Histogram latency;
    for (std::size_t index = 0; index < std::min(holders.size(), kMostKillsTimed); ++index) {
      Sleep(idle_seconds_ / kMostKillsTimed);
      const std::int64_t killed_ns = NowNs();
      holders[index].Kill();
      const std::int64_t granted_ns = sleepers.AwaitEnd(index);
      if (granted_ns < killed_ns) GiveUp("a wait ended while its holder was alive");
      latency.Add(granted_ns - killed_ns);
    }
    goals_.AtMost(figure + "killed holder to grant, median ms", latency.Microseconds(0.5) / 1e3, 2);
    goals_.Add(figure + "the same, worst ms", latency.Microseconds(1) / 1e3);

    const std::int64_t interrupted_ns = NowNs();
    sleepers.Interrupt();
    goals_.Add(figure + "ms to interrupt them all", SecondsSince(interrupted_ns) * 1e3);
  }

  std::vector<std::string> parts_{kScaleParts.begin(), kScaleParts.end()};
  int holders_ = 10'000;
  int holds_ = 50'000;
  int rounds_ = 31;
  int sleepers_ = 1000;
  int kills_ = 31;
  double idle_seconds_ = 5;
  Goals goals_{"scale", "Costs that should not grow"};
};

const Registration<Scale> kScale("scale", "Many holders, many holds and many idle waiters");

}  // namespace
}  // namespace lockgraph::bench
