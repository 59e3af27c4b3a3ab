// Tellers in C++ spend most of their lives in the extension, so many of the kills land in a latch.

#include <gtest/gtest.h>

#include "crash/killer.h"
#include "crash/survivor.h"
#include "environment.h"
#include "host/teller.h"

namespace lockgraph::crash {
namespace {

// With the history full of like entries, an idle table always has as many records.
std::int64_t CountIdleRecords(host::Connection& db, const host::SideFileView& view) {
  for (int entry = 0; entry < 256; ++entry) MakeDeadlock(db);
  EXPECT_EQ(db.Number("SELECT count(*) FROM lock_table"), 0);
  return view.CountRecords();
}

TEST(RandomKills, LeaveOneHolderRisingTokensAndNoLeak) {
  const host::ScratchDatabase database;
  host::Connection db(database.path());
  db.Text("SELECT lock_self()");
  const host::SideFileView view(database.side_file());
  const std::int64_t idle_records = CountIdleRecords(db, view);

  const Shared<host::Ledger> ledger;
  const auto work = [&](std::size_t /*seat*/, std::uint64_t seed) {
    for (host::Teller teller(database.path(), *ledger, seed);;) teller.Step();
  };
  const std::int64_t kills = KillAtRandom({work, ledger->transfers}, environment::Scaled(100));
  EXPECT_EQ(CountIdleRecords(db, view), idle_records);
  std::cout << kills << " kills, " << view.header().repairs << " of them in a latch, "
            << ledger->transfers << " transfers\n";
}

}  // namespace
}  // namespace lockgraph::crash
