// Tellers in C++ spend most of their lives in the extension, so many of the kills land in a latch.

#include <gtest/gtest.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <chrono>
#include <csignal>
#include <optional>

#include "crash/survivor.h"
#include "environment.h"
#include "host/teller.h"

namespace lockgraph::crash {
namespace {

class TellerProcess {
 public:
  TellerProcess(const std::string& path, host::Ledger& ledger, std::uint64_t seed) : pid_(fork()) {
    if (pid_ < 0) throw std::runtime_error("cannot fork");
    if (pid_ != 0) return;
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    try {
      for (host::Teller teller(path, ledger, seed);;) teller.Step();
    } catch (const std::exception& error) {
      std::cerr << "in a teller: " << error.what() << '\n';
    }
    _exit(1);
  }
  ~TellerProcess() {
    int status = 0;
    kill(pid_, SIGKILL);
    waitpid(pid_, &status, 0);
    EXPECT_TRUE(WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL) << "a teller failed";
  }
  TellerProcess(const TellerProcess&) = delete;
  TellerProcess& operator=(const TellerProcess&) = delete;

 private:
  pid_t pid_;
};

bool AwaitTransfer(const host::Ledger& ledger) {
  const std::int64_t before = ledger.transfers;
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(30);
  while (ledger.transfers == before && std::chrono::steady_clock::now() < deadline) usleep(100);
  return ledger.transfers != before;
}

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

  void* shared = mmap(nullptr, sizeof(host::Ledger), PROT_READ | PROT_WRITE,
                      MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  auto& ledger = *new (shared) host::Ledger();
  std::mt19937_64 random(environment::Seed());
  std::int64_t kills = 0;
  {
    std::array<std::optional<TellerProcess>, 4> tellers;
    for (auto& teller : tellers) teller.emplace(database.path(), ledger, random());
    for (; kills < environment::Scaled(100) && !HasFailure(); ++kills) {
      ASSERT_TRUE(AwaitTransfer(ledger)) << "the tellers hang";
      usleep(static_cast<useconds_t>(random() % 2000));
      tellers.at(random() % tellers.size()).emplace(database.path(), ledger, random());
    }
  }
  EXPECT_EQ(CountIdleRecords(db, view), idle_records);
  std::cout << kills << " kills, " << view.header().repairs << " of them in a latch, "
            << ledger.transfers << " transfers\n";
  munmap(shared, sizeof ledger);
}

}  // namespace
}  // namespace lockgraph::crash
