#pragma once

#include <string>

#include "workloads/bank.h"

namespace lockgraph::bench {

// The bank's transfers on real rows, in row-locked tables. Each site is a database file of its own.
// A transfer also counts itself in its teller's row, and one that only reads adds up the whole
// bank.
struct RowBank {
  Bank bank;
  int sites = 1;
  std::string deadlock;
  std::string victim;
  // Each is a SIGKILL at a random moment, after which a new process takes over.
  double kills_per_s = 0;
  // Without, each statement goes to the stored table and commits by itself.
  bool locks_rows = true;
};

// Adds to the report what the result has no place for: the kills, and any commit that was lost.
BankResult RunRowBank(const RowBank& setting, Report& report);

}  // namespace lockgraph::bench
