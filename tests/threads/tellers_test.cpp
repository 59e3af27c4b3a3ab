// `./run torture` also runs this under the thread sanitizer, which then checks that the locks
// order the ledger's plain reads and writes, and that the latches order the table's.

#include <gtest/gtest.h>

#include <atomic>
#include <deque>
#include <thread>
#include <vector>

#include "environment.h"
#include "host/teller.h"

namespace lockgraph::host {
namespace {

class Threads : public ::testing::Test {
 public:
  // The mutex around SQLite's memory statistics would put the threads in order and hide races.
  static void SetUpTestSuite() { ASSERT_EQ(sqlite3_config(SQLITE_CONFIG_MEMSTATUS, 0), SQLITE_OK); }
};

TEST_F(Threads, TellersConserveMoney) {
  const ScratchDatabase database;
  Connection auditor(database.path());
  auditor.Text("SELECT lock_self()");
  Ledger ledger;
  {
    std::vector<std::jthread> threads;
    for (std::uint64_t number = 0; number < 4; ++number) {
      threads.emplace_back([&, number] {
        Teller teller(database.path(), ledger, environment::Seed() * 4 + number);
        for (std::int64_t step = environment::Scaled(500); step > 0; --step) teller.Step();
      });
    }
  }
  std::int64_t money = 0;
  for (const Ledger::Account& account : ledger.accounts) money += account.balance;
  EXPECT_EQ(money, 0);
  EXPECT_GT(ledger.transfers, 0);
  EXPECT_EQ(auditor.Number("SELECT count(*) FROM lock_table"), 0);
}

// Returns whether it committed.
bool CountOnce(Connection& db, bool writes_first) {
  try {
    db.Execute(writes_first ? "BEGIN IMMEDIATE" : "BEGIN");
    db.Text("SELECT lock_acquire_xact('counter')");
    db.Execute("UPDATE counter SET n = n + 1");
    db.Execute("COMMIT");
    return true;
  } catch (const SqlError&) {
    if (sqlite3_get_autocommit(db.get()) == 0) db.Execute("ROLLBACK");
    return false;
  }
}

TEST_F(Threads, QueuedWritersThatAreKilledAndWatchedLoseNoCommit) {
  const ScratchDatabase database;
  Connection auditor(database.path());
  auditor.Execute("PRAGMA journal_mode = WAL");
  auditor.Execute("CREATE TABLE counter AS SELECT 0 AS n");
  std::atomic<std::int64_t> commits = 0;
  {
    std::deque<Connection> writers;
    for (int number = 0; number < 3; ++number) {
      Connection& db = writers.emplace_back(database.path());
      db.Execute("PRAGMA synchronous = OFF");
      db.Text("SELECT lock_queue_writes(30000)");
    }
    const std::string target = writers.front().Text("SELECT lock_self()");
    const std::jthread killer([&](const std::stop_token& stop) {
      while (!stop.stop_requested()) {
        auditor.Text("SELECT count(*) FROM lock_transactions");
        auditor.Text("SELECT lock_kill('" + target + "')");
      }
    });
    std::vector<std::jthread> threads;
    threads.reserve(writers.size());
    for (Connection& db : writers) {
      threads.emplace_back([&] {
        for (std::int64_t step = environment::Scaled(200); step > 0; --step) {
          if (CountOnce(db, step % 2 == 0)) ++commits;
        }
      });
    }
  }
  EXPECT_GT(commits, 0);
  EXPECT_EQ(auditor.Number("SELECT n FROM counter"), commits);
  EXPECT_EQ(auditor.Number("SELECT count(*) FROM lock_table"), 0);
}

}  // namespace
}  // namespace lockgraph::host
