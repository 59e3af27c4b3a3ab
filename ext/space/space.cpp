#include "space/space.h"

#include <map>
#include <tuple>

#include "space/durable.h"
#include "space/hosts.h"
#include "space/prepared_store.h"
#include "space/settings.h"
#include "space/sites.h"
#include "space/tokens.h"

namespace lockgraph::space {
namespace {

// The fork generation is part of it, so a child never finds its parent's.
using SpaceKey = std::tuple<std::uint32_t, std::uint64_t, std::string>;

// Guarded by os::HoldOffForks(). Never destroyed, as a host may close connections while it exits.
std::map<SpaceKey, std::weak_ptr<Space>>& OpenSpaces() {
  static auto& spaces = *new std::map<SpaceKey, std::weak_ptr<Space>>();
  return spaces;
}

void Restore(const table::SideFile& file, const std::optional<os::FileFacts>& database,
             const table::Interrupted& interrupted) {
  if (database) Durable::CreateIfMissing(*database);
  const Durable durable(database, interrupted);
  durable.CheckPages();
  table::Actor actor(file, interrupted);
  RestoreTokens(file, durable);
  RestoreHosts(actor, durable);
  RestoreSites(actor, durable);
  // Before `max_mb`, which may have been lowered since they were taken.
  RestorePrepared(actor, durable);
  RestoreSettings(actor, durable);
  durable.Commit();
  actor.Vacate();
}

}  // namespace

Space::Space(std::optional<os::FileFacts> database, const table::Interrupted& interrupted)
    : database_(std::move(database)),
      file_(database_, interrupted,
            [&](const table::SideFile& fresh) { Restore(fresh, database_, interrupted); }) {}

std::shared_ptr<Space> Space::Open(const std::string& database_path,
                                   const table::Interrupted& interrupted) {
  if (database_path.empty()) return std::make_shared<Space>(std::nullopt, interrupted);
  const os::FileFacts database = os::Describe(database_path);
  const SpaceKey key = {os::fork_generation, database.inode, database.real_path};
  {
    const auto guard = os::HoldOffForks();
    if (auto space = OpenSpaces()[key].lock()) return space;
  }
  // Two threads may both get here. They then treat each other as separate processes.
  auto space = std::make_shared<Space>(database, interrupted);
  const auto guard = os::HoldOffForks();
  std::erase_if(OpenSpaces(), [](const auto& entry) { return entry.second.expired(); });
  OpenSpaces()[key] = space;
  return space;
}

}  // namespace lockgraph::space
