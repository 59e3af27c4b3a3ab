// `./run torture` also runs this under the thread sanitizer, which then checks that the locks
// order the ledger's plain reads and writes, and that the latches order the table's.

#include <gtest/gtest.h>

#include <thread>
#include <vector>

#include "environment.h"
#include "host/teller.h"

namespace lockgraph::host {
namespace {

TEST(Threads, TellersConserveMoney) {
  // The mutex around SQLite's memory statistics would put the threads in order and hide races.
  ASSERT_EQ(sqlite3_config(SQLITE_CONFIG_MEMSTATUS, 0), SQLITE_OK);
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

}  // namespace
}  // namespace lockgraph::host
