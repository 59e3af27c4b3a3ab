#pragma once

#include <stdexcept>

#include "harness/report.h"
#include "managers/manager.h"

namespace lockgraph::bench {

constexpr std::string_view kFloor = "floor";
constexpr std::string_view kOurs = "lockgraph";
constexpr std::string_view kBerkeley = "berkeley-db";
constexpr auto kPeerWords = std::to_array<std::string_view>(
    {kBerkeley, "rocksdb", "flock", "sqlite-row", "postgresql", "mariadb", "redis"});

// The most that a run will need at once, for managers that are sized beforehand.
struct Capacity {
  std::size_t lockers;
  std::size_t locks;
};

struct Contender {
  std::string name;
  std::string_view reached_by;
  std::unique_ptr<Manager> manager;
};

// Starts the floor, ours or peers, by name. Leaves out, with a note, a peer that cannot be found.
std::vector<Contender> StartContenders(const std::vector<std::string>& names,
                                       const Capacity& capacity, Report& report);

// Thrown by a Start function where the peer is not installed.
class PeerMissing : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};
std::string FindServer(std::string_view program, std::string_view folders = "");

std::unique_ptr<Manager> StartFloor(const Capacity& capacity);
std::unique_ptr<Manager> StartOurs(const Capacity& capacity);
std::unique_ptr<Manager> StartBerkeley(const Capacity& capacity);
std::unique_ptr<Manager> StartRocksdb(const Capacity& capacity);
std::unique_ptr<Manager> StartFlock(const Capacity& capacity);
std::unique_ptr<Manager> StartSqliteRow(const Capacity& capacity);
std::unique_ptr<Manager> StartPostgres(const Capacity& capacity);
std::unique_ptr<Manager> StartMariadb(const Capacity& capacity);
std::unique_ptr<Manager> StartRedis(const Capacity& capacity);

}  // namespace lockgraph::bench
