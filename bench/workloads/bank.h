#pragma once

#include <optional>
#include <random>

#include "harness/command.h"
#include "harness/timing.h"
#include "managers/manager.h"

namespace lockgraph::bench {

// Transfers between accounts whose balances are in shared memory, guarded by the locks alone.
// A transaction locks its accounts in random order, or sorted where the manager cannot find
// deadlocks, and starts over with the same accounts when it is aborted.
struct Bank {
  int processes = 4;
  int accounts = 100;
  int locks = 4;
  double skew = 0;
  double read_share = 0;
  double work_us = 0;
  double seconds = 5;
  int seed = 1;
  bool show_progress = false;

  // All but --accounts, which a subcommand may take as a list.
  std::vector<Option> Options();
  void Validate() const;
  // Computes for `work_us`.
  void Work() const;
};

class AccountPicker {
 public:
  explicit AccountPicker(const Bank& bank);

  // One that `is_picked` is false for.
  template <typename IsPicked>
  std::size_t Pick(std::mt19937_64& random, IsPicked&& is_picked) {
    std::size_t account = popular_ ? (*popular_)(random) : any_(random);
    while (is_picked(account)) account = (account + 1) % (any_.max() + 1);
    return account;
  }

 private:
  std::uniform_int_distribution<std::size_t> any_;
  std::optional<std::discrete_distribution<std::size_t>> popular_;
};

struct BankTally {
  std::int64_t commits = 0;
  std::array<std::int64_t, kOutcomeWords.size()> outcomes{};  // Of each lock call.
  std::int64_t wasted_grants = 0;                             // To attempts that were aborted.
  std::int64_t updates = 0;
  std::int64_t unstable_reads = 0;
  Histogram latency;  // From the first attempt to the commit.

  void Merge(const BankTally& other);
  [[nodiscard]] std::int64_t Count(Outcome outcome) const;
  [[nodiscard]] double AbortsPer100() const;
};

struct BankResult {
  BankTally tally;
  double seconds;
  std::int64_t money_gained;
  std::int64_t updates_lost;

  [[nodiscard]] double CommitsPerSecond() const;
  // Adds a failure to the report where the locks did not keep transactions apart.
  void Audit(std::string_view who, Report& report) const;
};

BankResult RunBank(const Bank& bank, Manager& manager);

}  // namespace lockgraph::bench
