#include "space/open.h"

#include <map>
#include <tuple>

#include "durable/durable_file.h"
#include "hosts/hosts.h"
#include "lock/tokens.h"
#include "space/lasting_history.h"
#include "space/settings.h"
#include "space/site_admin.h"
#include "twophase/prepared_store.h"

namespace lockgraph::space {
namespace {

// The fork generation, so that a child never finds its parent's. Then a file's inode and path, or
// the address of a database in memory.
using SpaceKey = std::tuple<std::uint32_t, std::uint64_t, std::string>;

// Guarded by os::HoldOffForks(). Never destroyed, as a host may close connections while it exits.
std::map<SpaceKey, std::weak_ptr<lock::Space>>& OpenSpaces() {
  static auto& spaces = *new std::map<SpaceKey, std::weak_ptr<lock::Space>>();
  return spaces;
}

std::shared_ptr<lock::Space> FindOpen(const SpaceKey& key) {
  const auto guard = os::HoldOffForks();
  const auto found = OpenSpaces().find(key);
  return found != OpenSpaces().end() ? found->second.lock() : nullptr;
}

// Returns false where another thread has put a space there since `seen` was found.
bool Publish(const SpaceKey& key, const std::shared_ptr<lock::Space>& seen,
             const std::shared_ptr<lock::Space>& space) {
  const auto guard = os::HoldOffForks();
  std::erase_if(OpenSpaces(), [](const auto& entry) { return entry.second.expired(); });
  std::weak_ptr<lock::Space>& entry = OpenSpaces()[key];
  if (!entry.expired() && (entry.owner_before(seen) || seen.owner_before(entry))) return false;
  entry = space;
  return true;
}

void Restore(const table::SideFile& file, const durable::DatabaseFile& database,
             const history::RingFile& history, const table::Interrupted& interrupted) {
  RestoreHistoryCursor(file, history);
  if (database) durable::Durable::CreateIfMissing(*database);
  const durable::Durable durable(database, interrupted);
  durable.CheckPages();
  table::Actor actor(file, interrupted);
  lock::RestoreTokens(file, durable);
  hosts::RestoreHosts(actor, durable);
  RestoreSites(actor, durable);
  // Before `max_mb`, which may have been lowered since they were taken.
  twophase::RestorePrepared(table::GraphGuard::BeforeOthersJoin(actor), durable);
  RestoreSettings(actor, durable);
  durable.Commit();
  actor.Vacate();
}

}  // namespace

std::shared_ptr<lock::Space> OpenSpace(const std::string& database_path,
                                       const table::Interrupted& interrupted) {
  const os::FileFacts database = os::Describe(database_path);
  const SpaceKey key = {os::fork_generation, database.inode, database.real_path};
  if (auto space = FindOpen(key)) return space;
  // Two threads may both get here. They then treat each other as separate processes.
  auto space = std::make_shared<lock::Space>(database, interrupted, Restore);
  Publish(key, nullptr, space);
  return space;
}

std::shared_ptr<lock::Space> OpenSpace(const MemoryDatabase& database,
                                       const table::Interrupted& interrupted) {
  const SpaceKey key = {os::fork_generation, reinterpret_cast<std::uintptr_t>(database.address),
                        ""};
  // With no file to meet in, all threads must come away with one object.
  for (;;) {
    auto seen = FindOpen(key);
    if (seen && database.is_shared()) return seen;
    auto space = std::make_shared<lock::Space>(std::nullopt, interrupted, Restore);
    if (Publish(key, seen, space)) return space;
  }
}

}  // namespace lockgraph::space
