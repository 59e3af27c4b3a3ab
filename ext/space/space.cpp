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

// The fork generation, so that a child never finds its parent's. Then a file's inode and path, or
// the address of a database in memory.
using SpaceKey = std::tuple<std::uint32_t, std::uint64_t, std::string>;

// Guarded by os::HoldOffForks(). Never destroyed, as a host may close connections while it exits.
std::map<SpaceKey, std::weak_ptr<Space>>& OpenSpaces() {
  static auto& spaces = *new std::map<SpaceKey, std::weak_ptr<Space>>();
  return spaces;
}

std::shared_ptr<Space> FindOpen(const SpaceKey& key) {
  const auto guard = os::HoldOffForks();
  const auto found = OpenSpaces().find(key);
  return found != OpenSpaces().end() ? found->second.lock() : nullptr;
}

// Returns false where another thread has put a space there since `seen` was found.
bool Publish(const SpaceKey& key, const std::shared_ptr<Space>& seen,
             const std::shared_ptr<Space>& space) {
  const auto guard = os::HoldOffForks();
  std::erase_if(OpenSpaces(), [](const auto& entry) { return entry.second.expired(); });
  std::weak_ptr<Space>& entry = OpenSpaces()[key];
  if (!entry.expired() && (entry.owner_before(seen) || seen.owner_before(entry))) return false;
  entry = space;
  return true;
}

void Restore(const table::SideFile& file, const DatabaseFile& database,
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
    : database_{std::move(database)},
      file_(database_, interrupted,
            [&](const table::SideFile& fresh) { Restore(fresh, database_, interrupted); }) {}

std::shared_ptr<Space> Space::Open(const std::string& database_path,
                                   const table::Interrupted& interrupted) {
  const os::FileFacts database = os::Describe(database_path);
  const SpaceKey key = {os::fork_generation, database.inode, database.real_path};
  if (auto space = FindOpen(key)) return space;
  // Two threads may both get here. They then treat each other as separate processes.
  auto space = std::make_shared<Space>(database, interrupted);
  Publish(key, nullptr, space);
  return space;
}

std::shared_ptr<Space> Space::Open(const MemoryDatabase& database,
                                   const table::Interrupted& interrupted) {
  const SpaceKey key = {os::fork_generation, reinterpret_cast<std::uintptr_t>(database.address),
                        ""};
  // With no file to meet in, all threads must come away with one object.
  for (;;) {
    auto seen = FindOpen(key);
    if (seen && database.is_shared()) return seen;
    auto space = std::make_shared<Space>(std::nullopt, interrupted);
    if (Publish(key, seen, space)) return space;
  }
}

}  // namespace lockgraph::space
