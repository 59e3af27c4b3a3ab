#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <optional>
#include <random>
#include <string>

#include "host/connection.h"

namespace lockgraph::host {

// Plain memory, which only the extension's locks keep in order.
struct Ledger {
  struct Account {
    std::int64_t balance = 0;
    // The token that it was last written under.
    std::int64_t token = 0;
  };
  std::array<Account, 5> accounts;
  std::atomic<std::int64_t> transfers = 0;
};

// Moves money with each kind of transaction, and between transfers does what else a busy user does.
// It throws on a second holder, a token that did not rise, or an error that it should not get.
class Teller {
 public:
  Teller(std::string path, Ledger& ledger, std::uint64_t seed)
      : path_(std::move(path)), ledger_(ledger), random_(seed) {}

  void Step();

 private:
  void Act(Connection& db);
  void TransferAsConnection(Connection& db, std::size_t from, std::size_t to);
  void TransferAsNamed(Connection& db, std::size_t from, std::size_t to);
  void Move(std::size_t from, std::int64_t from_token, std::size_t to, std::int64_t to_token);
  std::size_t Below(std::size_t bound) { return random_() % bound; }

  std::string path_;
  Ledger& ledger_;
  std::mt19937_64 random_;
  std::optional<Connection> db_;
};

}  // namespace lockgraph::host
