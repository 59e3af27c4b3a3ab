#include <algorithm>
#include <array>

#include "harness/child.h"
#include "harness/command.h"
#include "harness/scratch.h"
#include "harness/sql.h"
#include "harness/timing.h"
#include "harness/workers.h"
#include "managers/ours.h"
#include "workloads/goals.h"

namespace lockgraph::bench {
namespace {

constexpr auto kWriterParts = std::to_array<std::string_view>({"queue", "xact"});
constexpr auto kJournalModes = std::to_array<std::string_view>({"wal", "delete", "truncate"});
constexpr auto kSyncLevels = std::to_array<std::string_view>({"off", "normal", "full"});
// No wait reaches this timeout.
constexpr std::array kWaysToWait = {
    std::pair("busy_timeout", "PRAGMA busy_timeout = 50000"),
    std::pair("lock_queue_writes", "SELECT lock_queue_writes(50000)")};

struct WriterTally {
  Histogram waits;
  std::int64_t commits = 0;
  std::int64_t commits_in_time = 0;
};

// The rounds of one way to wait.
struct WriterRounds {
  Histogram waits;
  std::vector<double> commits_per_s;
  std::vector<double> worst_us;
  std::vector<double> least_share;
  std::vector<double> most_share;
};

void WriteInALoop(const Worker& worker, const Connection& connection, WriterTally& tally) {
  Statement begin(connection, "BEGIN IMMEDIATE");
  Statement update(connection, "UPDATE counter SET n = n + 1");
  Statement commit(connection, "COMMIT");
  worker.Start();
  while (worker.Running()) {
    const std::int64_t asked_ns = NowNs();
    begin.Run();
    tally.waits.Add(NowNs() - asked_ns);
    update.Run();
    commit.Run();
    ++tally.commits;
    if (worker.Running()) ++tally.commits_in_time;
  }
}

double NanosecondsEach(double seconds, const std::function<void()>& body) {
  constexpr int kRunsPerClockRead = 64;
  const std::int64_t start_ns = NowNs();
  double runs = 0;
  for (; SecondsSince(start_ns) < seconds; runs += kRunsPerClockRead) {
    for (int run = 0; run < kRunsPerClockRead; ++run) body();
  }
  return static_cast<double>(NowNs() - start_ns) / runs;
}

class Writers : public Command {
  std::vector<Option> Options() override {
    return {
        WordOption("--parts", "What to measure", parts_, kWriterParts),
        NumberOption("--processes", "Writing processes", processes_, 1, 256),
        WordOption("--journal", "PRAGMA journal_mode", journal_, kJournalModes),
        WordOption("--synchronous", "PRAGMA synchronous", synchronous_, kSyncLevels),
        NumberOption("--rounds", "Interleaved rounds", rounds_, 1, 1000),
        NumberOption("--seconds", "Time for each way to wait in a round", seconds_, 0.01, 30),
    };
  }

  void Run(Report& report) override {
    Goals goals("writers_goals", "Goals");
    if (std::ranges::count(parts_, "queue") != 0) MeasureQueue(report, goals);
    if (std::ranges::count(parts_, "xact") != 0) MeasureXact(report, goals);
    goals.AddTo(report);
  }

  void RunRound(const char* way_to_wait, WriterRounds& rounds, Report& report) const {
    const ScratchFolder folder;
    const std::string path = folder.File("writers.db");
    const std::string pragmas =
        Concat("PRAGMA synchronous = ", synchronous_, "; PRAGMA journal_mode = ", journal_, ";");
    Connection(path).Execute(pragmas + "CREATE TABLE counter(n); INSERT INTO counter VALUES (0)");
    const Shared<WriterTally> tallies(static_cast<std::size_t>(processes_));
    const Crew crew{static_cast<std::size_t>(processes_), seconds_};
    const double seconds = RunWorkers(crew, [&](const Worker& worker) {
      const Connection connection(path);
      connection.Execute(Concat(kWaysToWait.front().second, ";", pragmas, way_to_wait));
      ReserveTokens(connection);
      WriteInALoop(worker, connection, tallies[worker.index()]);
    });

    Histogram waits;
    std::int64_t commits = 0;
    double in_time = 0;
    for (const WriterTally& tally : tallies) {
      waits.Merge(tally.waits);
      commits += tally.commits;
      in_time += static_cast<double>(tally.commits_in_time);
    }
    const auto [least, most] =
        std::ranges::minmax_element(tallies, {}, &WriterTally::commits_in_time);
    const double equal_share = std::max(in_time, 1.0) / processes_;
    rounds.waits.Merge(waits);
    rounds.commits_per_s.push_back(in_time / seconds);
    rounds.worst_us.push_back(waits.count() != 0 ? waits.Microseconds(1) : 0);
    rounds.least_share.push_back(static_cast<double>(least->commits_in_time) / equal_share);
    rounds.most_share.push_back(static_cast<double>(most->commits_in_time) / equal_share);

    const Connection auditor(path, Connection::kPlain);
    const std::int64_t counted = auditor.Integer("SELECT n FROM counter");
    const std::string integrity = auditor.Text("PRAGMA integrity_check");
    if (counted != commits || integrity != "ok") {
      report.failures.push_back(Concat("after ", way_to_wait, ": ", commits, " commits counted to ",
                                       counted, ", and integrity_check says ", integrity));
    }
  }

  void MeasureQueue(Report& report, Goals& goals) const {
    std::vector<WriterRounds> ways(kWaysToWait.size());
    Interleave("writers", rounds_, ways.size(),
               [&](std::size_t way) { RunRound(kWaysToWait.at(way).second, ways[way], report); });
    Table table{
        "writers",
        Concat("Waiting for SQLite's write lock: processes ", processes_, ", journal ", journal_,
               ", synchronous ", synchronous_),
        {"waits_by", "commits_per_s", "p50_us", "p99_us", "worst_us", "least_share", "most_share"}};
    for (std::size_t way = 0; way < ways.size(); ++way) {
      const WriterRounds& rounds = ways[way];
      table.rows.push_back({kWaysToWait.at(way).first, Median(rounds.commits_per_s),
                            rounds.waits.Microseconds(0.5), rounds.waits.Microseconds(0.99),
                            Median(rounds.worst_us), Median(rounds.least_share),
                            Median(rounds.most_share)});
    }
    table.charts = {
        {Chart::Kind::kBars, "Worst wait in microseconds; lower is better", "waits_by", "worst_us"},
        {Chart::Kind::kBars, "Commits a second; higher is better", "waits_by", "commits_per_s"}};
    report.tables.push_back(table);
    const WriterRounds& polled = ways.front();
    const WriterRounds& queued = ways.back();
    goals.AtLeast("worst wait, times shorter", Median(polled.worst_us) / Median(queued.worst_us),
                  50);
    goals.AtLeast("throughput, against busy_timeout",
                  Median(queued.commits_per_s) / Median(polled.commits_per_s), 1);
    goals.AtLeast("least share", Median(queued.least_share), 0.9);
  }

  // Nanoseconds for a pair, an empty transaction, and a transaction with a lock.
  [[nodiscard]] std::vector<double> TimeXact() const {
    constexpr int kSlices = 20;
    Pin(0, 0);
    const ScratchFolder folder;
    const Connection connection(folder.File("xact.db"));
    connection.Execute("PRAGMA user_version = 1");
    Statement acquire(connection, "SELECT lock_acquire(?)");
    Statement release(connection, "SELECT lock_release(?)");
    Statement acquire_xact(connection, "SELECT lock_acquire_xact(?)");
    Statement begin(connection, "BEGIN");
    Statement commit(connection, "COMMIT");
    constexpr std::string_view kName = "account:1";
    const std::array<std::function<void()>, 3> bodies = {
        [&] {
          acquire.Run(kName);
          release.Run(kName);
        },
        [&] {
          begin.Run();
          commit.Run();
        },
        [&] {
          begin.Run();
          acquire_xact.Run(kName);
          commit.Run();
        },
    };
    return InterleavedMedians("xact", rounds_ * kSlices, bodies.size(), [&](std::size_t index) {
      return NanosecondsEach(seconds_ / (10 * kSlices), bodies.at(index));
    });
  }

  void MeasureXact(Report& report, Goals& goals) const {
    const Shared<double> each_ns(3);
    Child([&] { std::ranges::copy(TimeXact(), each_ns.begin()); }).Join();
    report.tables.push_back({"xact",
                             "A transaction-scoped lock",
                             {"calls", "each_ns"},
                             {{"lock_acquire, lock_release", each_ns[0]},
                              {"BEGIN, COMMIT", each_ns[1]},
                              {"BEGIN, lock_acquire_xact, COMMIT", each_ns[2]}}});
    goals.AtMost("added by a transaction-scoped lock, in pairs",
                 (each_ns[2] - each_ns[1]) / each_ns[0], 4);
  }

  std::vector<std::string> parts_{kWriterParts.begin(), kWriterParts.end()};
  int processes_ = 8;
  std::string journal_{kJournalModes.front()};
  std::string synchronous_{kSyncLevels.front()};
  int rounds_ = 3;
  double seconds_ = 2;
};

const Registration<Writers> kWriters("writers",
                                     "The write queue beside busy_timeout, and lock_acquire_xact");

}  // namespace
}  // namespace lockgraph::bench
