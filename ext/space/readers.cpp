#include "space/readers.h"

#include <algorithm>
#include <unordered_map>

#include "core/hash.h"
#include "space/history.h"
#include "space/reaper.h"
#include "space/sites.h"
#include "space/turns.h"
#include "table/queues.h"
#include "table/txns.h"

namespace lockgraph::space {
namespace {

constexpr int kBitsOfFile = 4;

// How a node waits on the way to the searcher.
struct Step {
  const Txn* blocker = nullptr;
  // Null where the blocker is a reader.
  const Resource* resource = nullptr;
};
using Steps = std::unordered_map<const Txn*, Step>;

bool Reads(Session& session, const Txn& node, std::uint64_t bits) {
  const auto reads = [&](const Txn& txn) {
    return txn.kind == TxnKind::kConnection && (session[txn.owner].files_read & bits) == bits;
  };
  bool any = reads(node);
  for (const Txn& follower : table::FollowersOf(session, node)) any |= reads(follower);
  return any;
}

// Adds those that wait in this queue for a node that is known, or behind one that does.
void AddWaiters(Session& session, const Resource& resource, Steps& steps) {
  std::array<const Txn*, kModeCount> known_by_mode{};
  const auto note = [&](const Request& request) {
    const Txn* node = &NodeOf(session, session[request.txn]);
    if (steps.contains(node)) known_by_mode.at(Index(request.mode())) = node;
  };
  for (const Request& hold : Holders(session, resource)) note(hold);
  for (const Request& waiter : Waiters(session, resource)) {
    for (std::size_t mode = 0; mode < kModeCount; ++mode) {
      const Txn* blocker = known_by_mode.at(mode);
      if (blocker == nullptr || !Conflicts(waiter.mode(), static_cast<Mode>(mode))) continue;
      steps.try_emplace(&NodeOf(session, session[waiter.txn]), Step{blocker, &resource});
    }
    note(waiter);
  }
}

// Adds those that wait for the readers of a file that a known node reads.
void AddWaitersForReaders(Session& session, Steps& steps) {
  for (std::uint32_t index = 0; index < session.SlotCount(); ++index) {
    const Slot& slot = session.SlotAt(index);
    const std::uint64_t bits = slot.awaits_readers;
    if (bits == 0 || slot.txn.id == 0) continue;
    const auto reader = std::ranges::find_if(
        steps, [&](const auto& each) { return Reads(session, *each.first, bits); });
    if (reader != steps.end()) steps.try_emplace(&NodeOf(session, slot.txn), Step{reader->first});
  }
}

Steps FindWaitersFor(Session& session, const Txn& node) {
  Steps steps = {{&node, {}}};
  for (std::size_t known = 0; known != steps.size();) {
    known = steps.size();
    for (const Resource& resource : table::Contended(session)) AddWaiters(session, resource, steps);
    AddWaitersForReaders(session, steps);
  }
  return steps;
}

void Record(Session& session, const Txn& own, const Txn& reader, std::string_view read_name,
            const Steps& steps) {
  Deadlock deadlock = {.method = session.header().settings.method,
                       .victim = std::string(session.own().name.view())};
  deadlock.path.Add(own.name.view(), reader.name.view(), SiteName(session, kLocalSite), read_name);
  for (const Txn* waiter = &reader; waiter != &own; waiter = steps.at(waiter).blocker) {
    const Step& step = steps.at(waiter);
    const Resource* resource = step.resource;
    deadlock.path.Add(waiter->name.view(), step.blocker->name.view(),
                      SiteName(session, resource != nullptr ? resource->site : kLocalSite),
                      resource != nullptr ? resource->name() : kReadLockPrefix);
  }
  session.Count(Stat::kDeadlocks);
  RecordDeadlock(session, deadlock);
}

}  // namespace

std::uint64_t FileBits(std::string_view read_name) {
  std::uint64_t bits = 0;
  for (int salt = 0; salt < kBitsOfFile; ++salt) {
    bits |= std::uint64_t{1} << (HashBytes(kWordMultiplier, read_name, salt) % 64);
  }
  return bits;
}

bool DeadlocksWithReader(Session& session, std::string_view read_name) {
  const std::uint64_t bits = FileBits(read_name);
  return UnderGraphLatch(session, [&] {
    const Txn& own = NodeOf(session, session.own());
    session.slot().awaits_readers = bits;
    const Steps steps = FindWaitersFor(session, own);
    const auto found = std::ranges::find_if(steps, [&](const auto& each) {
      return each.first != &own && Reads(session, *each.first, bits);
    });
    if (found == steps.end()) return false;
    for (const Txn* waiter = found->first; waiter != &own; waiter = steps.at(waiter).blocker) {
      if (ReapIfGone(session, *waiter)) return false;
    }
    session.slot().awaits_readers = 0;
    Record(session, own, *found->first, read_name, steps);
    return true;
  });
}

}  // namespace lockgraph::space
