#include "managers/catalog.h"

#include <algorithm>

#include "harness/server.h"

namespace lockgraph::bench {
namespace {

struct CatalogEntry {
  std::string_view name;
  std::string_view reached_by;
  std::unique_ptr<Manager> (*start)(const Capacity&);
};

constexpr auto kCatalog = std::to_array<CatalogEntry>({
    {kFloor, "empty SQL functions", StartFloor},
    {kOurs, "SQL functions", StartOurs},
    {kBerkeley, "SQL functions", StartBerkeley},
    {"rocksdb", "C++ calls", StartRocksdb},
    {"flock", "system calls", StartFlock},
    {"sqlite-row", "INSERT and DELETE", StartSqliteRow},
    {"postgresql", "a Unix socket", StartPostgres},
    {"mariadb", "a Unix socket", StartMariadb},
    {"redis", "a Unix socket", StartRedis},
});

}  // namespace

std::vector<Contender> StartContenders(const std::vector<std::string>& names,
                                       const Capacity& capacity, Report& report) {
  std::vector<Contender> contenders;
  for (const CatalogEntry& entry : kCatalog) {
    if (std::find(names.begin(), names.end(), entry.name) == names.end()) continue;
    try {
      contenders.push_back({std::string(entry.name), entry.reached_by, entry.start(capacity)});
    } catch (const PeerMissing& missing) {
      report.notes.push_back(Concat("Left out ", entry.name, ": ", missing.what(), "."));
    }
  }
  return contenders;
}

std::string FindServer(std::string_view program, std::string_view folders) {
  const auto path = FindProgram(program, folders);
  if (!path) throw PeerMissing(Concat("could not find the program ", program));
  return *path;
}

}  // namespace lockgraph::bench
