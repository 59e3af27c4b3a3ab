#include "workloads/bank.h"

#include <sched.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>
#include <random>
#include <utility>

#include "harness/workers.h"

namespace lockgraph::bench {
namespace {

constexpr std::int64_t kOpeningBalance = 1000;
constexpr auto kRelaxed = std::memory_order_relaxed;

// Atomic only so that a run without locks is defined. Each update is a load and a later store.
struct Account {
  std::atomic<std::int64_t> balance = kOpeningBalance;
  std::atomic<std::int64_t> updates = 0;
};

struct alignas(64) Desk {
  std::atomic<std::int64_t> commits_so_far;
  BankTally tally;
};

struct Branch {
  const Bank& bank;
  bool sorted;
  std::vector<LockName> names = MakeNames(static_cast<std::size_t>(bank.accounts));
  Shared<Account> accounts{names.size()};
  AccountPicker picker{bank};
};

class Teller {
 public:
  Teller(Branch& branch, Locker& locker, std::size_t index, Desk& desk)
      : branch_(branch), bank_(branch.bank), locker_(locker), desk_(desk), tally_(desk.tally) {
    std::seed_seq seed{static_cast<std::size_t>(bank_.seed), index};
    random_.seed(seed);
  }

  void Serve(const Worker& worker) {
    std::bernoulli_distribution is_read(bank_.read_share);
    std::int64_t began_ns = NowNs();
    while (worker.Running()) {
      PickAccounts();
      const bool reads = bank_.read_share > 0 && is_read(random_);
      while (!LockAndRead(reads)) {
        locker_.ReleaseAll();
        if (!worker.Running()) return;
        sched_yield();  // The winner may need this core before a retry can succeed.
      }
      reads ? Recheck() : Transfer();
      locker_.ReleaseAll();
      if (!worker.Running()) return;
      const std::int64_t now_ns = NowNs();
      tally_.latency.Add(now_ns - std::exchange(began_ns, now_ns));
      desk_.commits_so_far.store(++tally_.commits, kRelaxed);
    }
  }

 private:
  struct Leg {
    std::size_t account;
    std::int64_t balance = 0;
    std::int64_t updates = 0;
  };

  void PickAccounts() {
    legs_.clear();
    const auto is_picked = [&](std::size_t account) {
      return std::ranges::count(legs_, account, &Leg::account) != 0;
    };
    while (std::ssize(legs_) < bank_.locks)
      legs_.push_back({branch_.picker.Pick(random_, is_picked)});
    if (!branch_.sorted) return;
    std::sort(legs_.begin(), legs_.end(),
              [](const Leg& left, const Leg& right) { return left.account < right.account; });
  }

  bool LockAndRead(bool shared) {
    for (Leg& leg : legs_) {
      const LockName& name = branch_.names[leg.account];
      const Outcome outcome = shared ? locker_.AcquireShared(name) : locker_.Acquire(name);
      ++tally_.outcomes[static_cast<std::size_t>(outcome)];
      if (outcome != Outcome::kGranted) {
        tally_.wasted_grants += &leg - legs_.data();
        return false;
      }
      leg.balance = branch_.accounts[leg.account].balance.load(kRelaxed);
      leg.updates = branch_.accounts[leg.account].updates.load(kRelaxed);
      if (bank_.work_us > 0) bank_.Work();
    }
    return true;
  }

  // The first account pays each of the others.
  void Transfer() {
    const auto amount = static_cast<std::int64_t>(random_() % 100) + 1;
    legs_.front().balance -= amount * std::ssize(legs_);
    for (const Leg& leg : legs_) {
      branch_.accounts[leg.account].balance.store(leg.balance + amount, kRelaxed);
      branch_.accounts[leg.account].updates.store(leg.updates + 1, kRelaxed);
    }
    tally_.updates += std::ssize(legs_);
  }

  void Recheck() {
    for (const Leg& leg : legs_) {
      if (branch_.accounts[leg.account].updates.load(kRelaxed) != leg.updates) {
        ++tally_.unstable_reads;
      }
    }
  }

  Branch& branch_;
  const Bank& bank_;
  Locker& locker_;
  Desk& desk_;
  BankTally& tally_;
  std::mt19937_64 random_;
  std::vector<Leg> legs_;
};

}  // namespace

std::vector<Option> Bank::Options() {
  return {
      NumberOption("--processes", "Processes that run transactions", processes, 1, 1000),
      NumberOption("--locks", "Accounts that each transaction locks", locks, 2, 1000),
      NumberOption("--skew", "Zipf exponent of the accounts' popularity; 0 is even", skew, 0, 10),
      NumberOption("--read-share", "Share of transactions that only read, under S locks",
                   read_share, 0, 1),
      NumberOption("--work-us", "Computing after each grant", work_us, 0, 10'000),
      NumberOption("--seconds", "Length of a run", seconds, 0.01, 86'400),
      NumberOption("--seed", "Fixes each process's sequence of transactions", seed, 0,
                   std::numeric_limits<int>::max()),
  };
}

void Bank::Work() const {
  const std::int64_t until_ns = NowNs() + std::llround(work_us * 1e3);
  while (NowNs() < until_ns) {
  }
}

// Zipf's law: the account of rank r is picked in proportion to 1 / r^skew.
AccountPicker::AccountPicker(const Bank& bank)
    : any_(0, static_cast<std::size_t>(bank.accounts) - 1) {
  if (bank.skew == 0) return;
  popular_.emplace(static_cast<std::size_t>(bank.accounts), 0.5, bank.accounts + 0.5,
                   [&](double rank) { return std::pow(rank, -bank.skew); });
}

void Bank::Validate() const {
  if (locks > accounts) {
    GiveUp("a transaction cannot lock ", locks, " different accounts (--locks) out of ", accounts,
           " (--accounts)");
  }
}

void BankTally::Merge(const BankTally& other) {
  commits += other.commits;
  for (std::size_t index = 0; index < outcomes.size(); ++index) {
    outcomes[index] += other.outcomes[index];
  }
  wasted_grants += other.wasted_grants;
  updates += other.updates;
  unstable_reads += other.unstable_reads;
  latency.Merge(other.latency);
}

std::int64_t BankTally::Count(Outcome outcome) const {
  return outcomes[static_cast<std::size_t>(outcome)];
}

double BankTally::AbortsPer100() const {
  const auto aborts = std::accumulate(outcomes.begin(), outcomes.end(), -Count(Outcome::kGranted));
  return 100 * static_cast<double>(aborts) / static_cast<double>(commits);
}

double BankResult::CommitsPerSecond() const { return static_cast<double>(tally.commits) / seconds; }

void BankResult::Audit(std::string_view who, Report& report) const {
  if (money_gained == 0 && updates_lost == 0 && tally.unstable_reads == 0) return;
  report.failures.push_back(Concat("money is not conserved ", who, ": the total is off by ",
                                   money_gained, ", ", updates_lost, " updates were lost, and ",
                                   tally.unstable_reads, " balances changed under a reader"));
}

BankResult RunBank(const Bank& bank, Manager& manager) {
  bank.Validate();
  Branch branch{bank, !manager.FindsDeadlocks()};
  Crew crew{static_cast<std::size_t>(bank.processes), bank.seconds, manager.NeedsThreads()};
  const Shared<Desk> desks(crew.workers);
  if (bank.show_progress) {
    crew.each_second = [&](double elapsed) {
      std::int64_t commits = 0;
      for (const Desk& desk : desks) commits += desk.commits_so_far.load(kRelaxed);
      Progress(Concat(std::lround(elapsed), " s: ", Cell(commits).Text(), " commits"));
    };
  }

  BankResult result{};
  result.seconds = RunWorkers(crew, [&](const Worker& worker) {
    const auto locker = manager.Connect(worker.index());
    locker->Prepare(branch.names);
    Teller teller(branch, *locker, worker.index(), desks[worker.index()]);
    worker.Start();
    teller.Serve(worker);
  });
  for (const Desk& desk : desks) result.tally.Merge(desk.tally);
  result.updates_lost = result.tally.updates;
  for (const Account& account : branch.accounts) {
    result.money_gained += account.balance - kOpeningBalance;
    result.updates_lost -= account.updates;
  }
  return result;
}

}  // namespace lockgraph::bench
