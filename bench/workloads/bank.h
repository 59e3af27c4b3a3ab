#pragma once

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
