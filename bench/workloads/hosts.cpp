#include "workloads/hosts.h"

#include <ctime>
#include <filesystem>
#include <fstream>

#include "harness/failure.h"
#include "harness/timing.h"

namespace lockgraph::bench {
namespace {

double CpuSecondsOf(const Server& agent) {
  clockid_t clock = 0;
  timespec used{};
  if (clock_getcpuclockid(agent.pid(), &clock) != 0) GiveUp("an agent has ended");
  Checked(clock_gettime(clock, &used), "cannot read an agent's CPU time");
  return static_cast<double>(used.tv_sec) + static_cast<double>(used.tv_nsec) / 1e9;
}

}  // namespace

std::string NeedProgram(std::string_view name, std::string_view advice) {
  const auto beside = std::filesystem::read_symlink("/proc/self/exe").parent_path();
  const std::optional<std::string> path = FindProgram(name, beside.string());
  if (!path) GiveUp("cannot find the program ", name, "; ", advice);
  return *path;
}

NatsServer::NatsServer(const ScratchFolder& folder)
    : server_(folder, {{NeedProgram("nats-server", "install the package of that name"), "-a",
                        "127.0.0.1", "-p", "-1", "-l", "nats.log"}}) {
  server_.AwaitReady([&] {
    std::ifstream log(folder.File("nats.log"));
    for (std::string word; log >> word;) {
      if (word.starts_with("127.0.0.1:")) url_ = "nats://" + word;
      if (word == "ready") return true;
    }
    return false;
  });
}

BenchHost::BenchHost(const ScratchFolder& folder, const std::string& host)
    : name(host), db(folder.File(host + ".db")) {
  db.Execute("PRAGMA user_version = 1; SELECT lock_config('victim', 'lowest-priority')");
  db.Integer("SELECT lock_add_site(?)", name);
}

Hosts::Hosts(const ScratchFolder& folder, std::size_t count,
             const std::vector<std::string>& options) {
  for (std::size_t index = 0; index < count; ++index) {
    const std::string name(1, static_cast<char>('a' + index));
    hosts_.emplace_back(folder, name);
    Launch launch = {{NeedProgram("lockgraph", "build the target lockgraph-cli"), "serve",
                      name + ".db", "--host", name}};
    launch.command.insert(launch.command.end(), options.begin(), options.end());
    agents_.emplace_back(folder, std::move(launch));
  }
  const char* sql = "SELECT count(*) FROM lock_sites WHERE state = 'up' AND site = ?";
  for (std::size_t index = 0; index < count; ++index) {
    for (const BenchHost& other : hosts_) {
      agents_[index].AwaitReady([&] { return other.db.Integer(sql, hosts_[index].name) == 1; });
    }
  }
}

void Hosts::Configure(std::string_view key, std::string_view value) const {
  for (const BenchHost& host : hosts_) host.db.Text("SELECT lock_config(?, ?)", key, value);
}

std::int64_t Hosts::Total(std::string_view stat) const {
  std::int64_t total = 0;
  for (const BenchHost& host : hosts_) total += host.db.Stat(stat);
  return total;
}

double Hosts::BusiestPercent(double seconds) const {
  const std::int64_t start = NowNs();
  std::vector<double> before;
  before.reserve(agents_.size());
  for (const Server& agent : agents_) before.push_back(CpuSecondsOf(agent));
  Sleep(seconds);
  double used = 0;
  for (std::size_t index = 0; index < agents_.size(); ++index) {
    used = std::max(used, CpuSecondsOf(agents_[index]) - before[index]);
  }
  return 100 * used / SecondsSince(start);
}

}  // namespace lockgraph::bench
