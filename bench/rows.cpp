#include <sys/resource.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <random>

#include "harness/child.h"
#include "harness/command.h"
#include "harness/scratch.h"
#include "harness/sql.h"
#include "harness/timing.h"
#include "harness/workers.h"
#include "managers/catalog.h"
#include "managers/postgres_server.h"
#include "workloads/goals.h"

namespace lockgraph::bench {
namespace {

constexpr int kRowAccounts = 10'000;
constexpr auto kRowParts =
    std::to_array<std::string_view>({"work", "full", "busy", "one", "large"});
constexpr auto kStores = std::to_array<std::string_view>({"stock", "lock_rows", "postgresql"});
enum Store : std::uint8_t { kStock, kRowLocked, kPostgres };

constexpr const char* kCreateAccounts =
    "CREATE TABLE account(id INTEGER PRIMARY KEY, balance INTEGER)";
constexpr const char* kLockRows = "CREATE VIRTUAL TABLE temp.account USING lock_rows(account)";

std::string FillAccounts(int count) {
  return Concat("WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < ", count,
                ") INSERT INTO account SELECT i, 0 FROM n");
}

struct Load {
  std::string_view name;
  int processes;
  // Spent asleep between the two updates, as if on a call to another service.
  double work_s;
  bool syncs;
};

struct Figures {
  double commits_per_s = NAN;
  double p99_us = NAN;
  double worst_us = NAN;
};

struct TransferTally {
  Histogram latency;
  std::int64_t commits_in_time = 0;
};

// The lower account comes first, so that no store pays for deadlocks.
template <typename Begin, typename Add, typename Commit>
void TransferInALoop(const Load& load, const Worker& worker, TransferTally& tally, Begin&& begin,
                     Add&& add, Commit&& commit) {
  std::mt19937_64 random(worker.index());
  std::uniform_int_distribution<int> any(1, kRowAccounts);
  worker.Start();
  while (worker.Running()) {
    const auto [first, second] = std::minmax({any(random), any(random)});
    const std::int64_t began_ns = NowNs();
    begin();
    add(-1, first);
    if (load.work_s > 0) Sleep(load.work_s);
    add(1, second);
    commit();
    tally.latency.Add(NowNs() - began_ns);
    if (worker.Running()) ++tally.commits_in_time;
  }
}

void TransferInSqlite(const Load& load, Store store, const std::string& path, const Worker& worker,
                      TransferTally& tally) {
  const Connection connection(path,
                              store == kStock ? Connection::kPlain : Connection::kWithExtension);
  connection.Execute(Concat("PRAGMA busy_timeout = 50000; PRAGMA synchronous = ",
                            load.syncs ? "FULL;" : "NORMAL;", store == kStock ? "" : kLockRows));
  Statement begin(connection, store == kStock ? "BEGIN IMMEDIATE" : "BEGIN");
  Statement update(connection, "UPDATE account SET balance = balance + ? WHERE id = ?");
  Statement commit(connection, "COMMIT");
  TransferInALoop(
      load, worker, tally, [&] { begin.Run(); },
      [&](int amount, int account) { update.Run(amount, account); }, [&] { commit.Run(); });
}

void TransferInPostgres(const Load& load, const PostgresServer& server, const Worker& worker,
                        TransferTally& tally) {
  const PostgresClient client(server);
  client.Execute(Concat("SET synchronous_commit = ", load.syncs ? "on" : "off"));
  client.Prepare("begin", "BEGIN");
  client.Prepare("add", "UPDATE account SET balance = balance + $1 WHERE id = $2");
  client.Prepare("commit", "COMMIT");
  TransferInALoop(
      load, worker, tally, [&] { client.Run("begin"); },
      [&](int amount, int account) {
        client.Run("add", {Concat(amount), Concat(account)});
      },
      [&] { client.Run("commit"); });
}

double PeakMegabytes() {
  rusage usage{};
  getrusage(RUSAGE_SELF, &usage);
  return static_cast<double>(usage.ru_maxrss) / 1024;
}

class Rows : public Command {
  std::vector<Option> Options() override {
    return {
        WordOption("--parts", "What to measure", parts_, kRowParts),
        WordOption("--stores", "What to measure it on", stores_, kStores),
        NumberOption("--processes", "Writing processes", processes_, 1, 80),
        NumberOption("--rows", "Rows in the largest transaction", large_rows_, 10, 2'000'000),
        NumberOption("--rounds", "Interleaved rounds", rounds_, 1, 1000),
        NumberOption("--seconds", "Time for each store in a round", seconds_, 0.01, 30),
    };
  }

  void Run(Report& report) override {
    StartPostgres(report);
    Goals goals("rows_goals", "Goals");
    Table table{"rows",
                Concat("Transfers among ", kRowAccounts, " accounts"),
                {"load", "store", "commits_per_s", "p99_us", "worst_us"}};
    const auto ratio = [](const auto& all, Store other) {
      return all[kRowLocked].commits_per_s / all[other].commits_per_s;
    };
    if (Wants("work")) {
      const auto all = Measure({"1 ms of work", processes_, 1e-3, false}, table, report);
      goals.AtLeast("1 ms of work, against stock", ratio(all, kStock), 10);
      goals.AtLeast("1 ms of work, against PostgreSQL", ratio(all, kPostgres), 1.3);
    }
    if (Wants("full")) {
      const auto all = Measure({"1 ms of work, synced", processes_, 1e-3, true}, table, report);
      goals.AtLeast("synced, against PostgreSQL", ratio(all, kPostgres), 1);
    }
    if (Wants("busy")) {
      const auto all = Measure({"no work", processes_, 0, false}, table, report);
      goals.AtLeast("no work, against stock", ratio(all, kStock), 0.6);
      goals.AtLeast("no work, worst wait times shorter",
                    all[kStock].worst_us / all[kRowLocked].worst_us, 50);
    }
    if (Wants("one")) {
      const auto all = Measure({"one process", 1, 0, false}, table, report);
      goals.AtMost("one process, times stock's time", 1 / ratio(all, kStock), 2);
    }
    postgres_.reset();
    table.charts = {{Chart::Kind::kBars, "Commits a second; higher is better", "store",
                     "commits_per_s", "load"}};
    if (!table.rows.empty()) report.tables.push_back(table);
    if (Wants("large")) MeasureLarge(report);
    goals.AddTo(report);
  }

  [[nodiscard]] bool Wants(std::string_view part) const {
    return std::ranges::count(parts_, part) != 0;
  }

  void StartPostgres(Report& report) {
    if (std::ranges::count(stores_, kStores[kPostgres]) == 0) return;
    try {
      const PostgresClient client(postgres_.emplace(std::vector<std::string>()));
      client.Execute(Concat(kCreateAccounts, ";", FillAccounts(kRowAccounts), "; ANALYZE"));
    } catch (const PeerMissing& missing) {
      report.notes.push_back(Concat("postgresql is left out: ", missing.what()));
      std::erase(stores_, kStores[kPostgres]);
    }
  }

  Figures RunRound(const Load& load, Store store, Report& report) const {
    const ScratchFolder folder;
    const std::string path = folder.File("rows.db");
    Connection(path, Connection::kPlain)
        .Execute(
            Concat("PRAGMA journal_mode = WAL;", kCreateAccounts, ";", FillAccounts(kRowAccounts)));
    const Crew crew{static_cast<std::size_t>(load.processes), seconds_};
    const Shared<TransferTally> tallies(crew.workers);
    const double seconds = RunWorkers(crew, [&](const Worker& worker) {
      TransferTally& tally = tallies[worker.index()];
      store == kPostgres ? TransferInPostgres(load, postgres_.value(), worker, tally)
                         : TransferInSqlite(load, store, path, worker, tally);
    });
    TransferTally all;
    for (const TransferTally& tally : tallies) {
      all.latency.Merge(tally.latency);
      all.commits_in_time += tally.commits_in_time;
    }
    const std::string sum = "SELECT sum(balance) FROM account";
    const std::string total = store == kPostgres ? PostgresClient(postgres_.value()).Execute(sum)
                                                 : Connection(path, Connection::kPlain).Text(sum);
    if (total != "0") report.failures.push_back(Concat(kStores.at(store), " is off by ", total));
    return {static_cast<double>(all.commits_in_time) / seconds, all.latency.Microseconds(0.99),
            all.latency.Microseconds(1)};
  }

  std::array<Figures, kStores.size()> Measure(const Load& load, Table& table,
                                              Report& report) const {
    std::vector<std::array<std::vector<double>, 3>> rounds(stores_.size());
    const auto store_at = [&](std::size_t at) {
      return ParseWord<Store>(stores_[at], kStores).value();
    };
    Interleave(load.name, rounds_, stores_.size(), [&](std::size_t at) {
      const Figures round = RunRound(load, store_at(at), report);
      rounds[at][0].push_back(round.commits_per_s);
      rounds[at][1].push_back(round.p99_us);
      rounds[at][2].push_back(round.worst_us);
    });
    std::array<Figures, kStores.size()> all;
    for (std::size_t at = 0; at < stores_.size(); ++at) {
      Figures& median = all.at(store_at(at));
      median = {Median(rounds[at][0]), Median(rounds[at][1]), Median(rounds[at][2])};
      table.rows.push_back(
          {load.name, stores_[at], median.commits_per_s, median.p99_us, median.worst_us});
    }
    return all;
  }

  void MeasureLarge(Report& report) const {
    Table table{"rows_large",
                "One transaction that updates every row",
                {"rows", "store", "each_row_ns", "memory_mb"}};
    for (const int rows : {large_rows_ / 10, large_rows_}) {
      for (const Store store : {kStock, kRowLocked}) {
        const Shared<double> figures(2);
        Child([&] {
          const ScratchFolder folder;
          const Connection connection(folder.File("large.db"));
          connection.Execute(Concat("PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL;",
                                    kCreateAccounts, ";", FillAccounts(rows), ";",
                                    store == kStock ? "" : kLockRows));
          const double before_mb = PeakMegabytes();
          const std::int64_t began_ns = NowNs();
          connection.Execute("BEGIN; UPDATE account SET balance = balance + 2; COMMIT");
          figures[0] = static_cast<double>(NowNs() - began_ns) / rows;
          figures[1] = PeakMegabytes() - before_mb;
          if (connection.Integer("SELECT sum(balance) FROM main.account") != 2L * rows) {
            GiveUp("a large transaction has lost rows");
          }
        }).Join();
        table.rows.push_back({rows, kStores.at(store), figures[0], figures[1]});
      }
    }
    report.tables.push_back(table);
  }

  std::vector<std::string> parts_{kRowParts.begin(), kRowParts.end()};
  std::vector<std::string> stores_{kStores.begin(), kStores.end()};
  int processes_ = 16;
  int large_rows_ = 1'000'000;
  int rounds_ = 3;
  double seconds_ = 2;
  std::optional<PostgresServer> postgres_;
};

const Registration<Rows> kRows("rows", "Row-locked tables beside stock SQLite and PostgreSQL");

}  // namespace
}  // namespace lockgraph::bench
