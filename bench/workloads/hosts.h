#pragma once

// Hosts with their agents, and the servers between them, all on loopback.

#include <deque>
#include <string>
#include <vector>

#include "harness/server.h"
#include "harness/sql.h"

namespace lockgraph::bench {

// Gives up, with the advice, where it is neither beside this program nor on PATH.
std::string NeedProgram(std::string_view name, std::string_view advice);

class NatsServer {
 public:
  explicit NatsServer(const ScratchFolder& folder);
  [[nodiscard]] const std::string& url() const { return url_; }

 private:
  Server server_;
  std::string url_;
};

// A database with one site, which has the host's name.
struct BenchHost {
  BenchHost(const ScratchFolder& folder, const std::string& host);

  std::string name;
  Connection db;
};

// Hosts `a`, `b` and so on, which have all met.
class Hosts {
 public:
  Hosts(const ScratchFolder& folder, std::size_t count, const std::vector<std::string>& options);

  // Counted round and round.
  const BenchHost& operator[](std::size_t index) const { return hosts_[index % hosts_.size()]; }
  void Configure(std::string_view key, std::string_view value) const;
  [[nodiscard]] std::int64_t Total(std::string_view stat) const;
  void KillAgent(std::size_t index) { agents_.at(index).Stop(); }
  // The share of a core that the busiest agent takes in that time.
  [[nodiscard]] double BusiestPercent(double seconds) const;

 private:
  std::deque<BenchHost> hosts_;
  std::deque<Server> agents_;
};

}  // namespace lockgraph::bench
