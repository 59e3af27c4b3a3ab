#include "deadlock/readers.h"

#include <algorithm>
#include <unordered_map>

#include "core/hash.h"
#include "deadlock/history.h"
#include "lock/graph_latch.h"
#include "lock/reaper.h"
#include "lock/sites.h"
#include "lock/turns.h"
#include "table/events.h"
#include "table/queues.h"
#include "table/txns.h"

namespace lockgraph::deadlock {
namespace {

constexpr std::uint64_t kBitsOfFile = 4;

// How a node waits on the way to the searcher.
struct Visited {
  const Txn* blocker = nullptr;
  // Null where the blocker is a reader.
  const Resource* resource = nullptr;
};
using Steps = std::unordered_map<const Txn*, Visited>;

bool Reads(const GraphLatched& latched, const Txn& node, std::uint64_t bits) {
  const auto reads = [&](const Txn& txn) {
    return txn.kind == TxnKind::kConnection && (latched[txn.owner].files_read & bits) == bits;
  };
  bool any = reads(node);
  for (const Txn& follower : table::FollowersOf(latched, node)) any |= reads(follower);
  return any;
}

// Adds those that wait in this queue for a node that is known, or behind one that does.
void AddWaiters(const GraphLatched& latched, const Resource& resource, Steps& steps) {
  std::array<const Txn*, kModeCount> known_by_mode{};
  const auto note = [&](const Request& request) {
    const Txn* node = &NodeOf(latched, latched[request.txn]);
    if (steps.contains(node)) known_by_mode.at(Index(request.mode())) = node;
  };
  for (const Request& hold : Holders(latched, resource)) note(hold);
  for (const Request& waiter : Waiters(latched, resource)) {
    for (std::size_t mode = 0; mode < kModeCount; ++mode) {
      const Txn* blocker = known_by_mode.at(mode);
      if (blocker == nullptr || !Conflicts(waiter.mode(), static_cast<Mode>(mode))) continue;
      steps.try_emplace(&NodeOf(latched, latched[waiter.txn]), Visited{blocker, &resource});
    }
    note(waiter);
  }
}

// Adds those that wait for the readers of a file that a known node reads.
void AddWaitersForReaders(const GraphLatched& latched, Steps& steps) {
  for (std::uint32_t index = 0; index < latched.session().SlotCount(); ++index) {
    const Slot& slot = latched.session().SlotAt(index);
    const std::uint64_t bits = slot.awaits_readers;
    if (bits == 0 || slot.txn.id == 0) continue;
    const auto reader = std::ranges::find_if(
        steps, [&](const auto& each) { return Reads(latched, *each.first, bits); });
    if (reader != steps.end())
      steps.try_emplace(&NodeOf(latched, slot.txn), Visited{reader->first});
  }
}

Steps FindWaitersFor(const GraphLatched& latched, const Txn& node) {
  Steps steps = {{&node, {}}};
  for (std::size_t known = 0; known != steps.size();) {
    known = steps.size();
    for (const Resource& resource : table::Contended(latched)) AddWaiters(latched, resource, steps);
    AddWaitersForReaders(latched, steps);
  }
  return steps;
}

void Record(const GraphLatched& latched, const Txn& own, const Txn& reader,
            std::string_view read_name, const Steps& steps, std::string_view statement) {
  Deadlock deadlock = {.method = latched.header().settings.method,
                       .victim = std::string(latched.own().name.view())};
  deadlock.path.Add(own.name.view(), reader.name.view(), SiteName(latched, kLocalSite), read_name);
  for (const Txn* waiter = &reader; waiter != &own; waiter = steps.at(waiter).blocker) {
    const Visited& step = steps.at(waiter);
    const Resource* resource = step.resource;
    deadlock.path.Add(waiter->name.view(), step.blocker->name.view(),
                      SiteName(latched, resource != nullptr ? resource->site : kLocalSite),
                      resource != nullptr ? resource->name() : lock::kReadLockPrefix);
  }
  latched.Count(Stat::kDeadlocks);
  RecordDeadlock(latched, deadlock);
  latched.slot().statement.Assign(statement);
  NoteAbort(latched, latched.own(), Cause::kDeadlock, "waited for a reader that waits for it",
            [&](std::size_t most) { return deadlock.path.Steps(most); });
}

}  // namespace

std::uint64_t FileBits(std::string_view read_name) {
  std::uint64_t bits = 0;
  for (std::uint64_t salt = 0; salt < kBitsOfFile; ++salt) {
    bits |= std::uint64_t{1} << (HashBytes(kWordMultiplier, read_name, salt) % 64);
  }
  return bits;
}

bool DeadlocksWithReader(Session& session, std::string_view read_name) {
  const std::uint64_t bits = FileBits(read_name);
  const std::string_view statement = session.running_statement();
  return UnderGraphLatch(session, [&](const GraphLatched& latched) {
    const Txn& own = NodeOf(session, session.own());
    session.slot().awaits_readers = bits;
    const Steps steps = FindWaitersFor(latched, own);
    const auto found = std::ranges::find_if(steps, [&](const auto& each) {
      return each.first != &own && Reads(latched, *each.first, bits);
    });
    if (found == steps.end()) return false;
    for (const Txn* waiter = found->first; waiter != &own; waiter = steps.at(waiter).blocker) {
      if (ReapIfGone(latched, *waiter)) return false;
    }
    session.slot().awaits_readers = 0;
    Record(latched, own, *found->first, read_name, steps, statement);
    return true;
  });
}

}  // namespace lockgraph::deadlock
