#pragma once

#include "harness/scratch.h"
#include "harness/sql.h"
#include "managers/manager.h"

namespace lockgraph::bench {

// A space's first grant waits for the disk, which would be much of a short round.
void ReserveTokens(const Connection& connection);

// A fresh lock space. Name number n lives at site n % sites.
class Ours : public Manager {
 public:
  explicit Ours(std::size_t sites = 1);

  // The seat is the connection's priority.
  std::unique_ptr<Locker> Connect(std::size_t seat) override;
  [[nodiscard]] const ScratchFolder& folder() const { return folder_; }
  [[nodiscard]] std::string database() const { return folder_.File("bench.db"); }
  // Keeps the space, its counters and its settings alive while lockers come and go.
  [[nodiscard]] const Connection& keeper() const { return keeper_; }
  void Configure(std::string_view key, std::string_view value) const;
  // The `turn_ms` of the lockers that connect from now on.
  void set_turn_ms(double turn_ms) { turn_ms_ = turn_ms; }

 private:
  ScratchFolder folder_;
  Connection keeper_;
  std::vector<std::string> sites_ = {"local"};
  double turn_ms_ = 0;
};

}  // namespace lockgraph::bench
