#include "lock/holds.h"

#include "lock/acquire.h"
#include "lock/asking.h"
#include "lock/endings.h"
#include "lock/graph_latch.h"
#include "lock/own_abort.h"
#include "lock/reaper.h"
#include "lock/short_turns.h"
#include "lock/sites.h"
#include "table/requests.h"

namespace lockgraph::lock {
namespace {

enum class Released : std::uint8_t { kYes, kNotHeld, kNeedsGraphLatch };

[[gnu::noinline]] const Request* FindAmongOwn(Session& session, const Resource& semaphore,
                                              const HoldSpec& wanted) {
  return FindNewest(session, session.own(), wanted.scope, [&](const Request& each) {
    return each.resource == session.RefOf(semaphore) && !each.wait &&
           wanted.mode.value_or(each.mode()) == each.mode();
  });
}

[[gnu::always_inline]] inline const Request* FindHold(Session& session, const Resource& resource,
                                                      const HoldSpec& wanted) {
  // A permit is in two lists, and the semaphore's may be much the longer.
  if (resource.further_permits != 0 && session.own().request_count <= resource.further_permits + 1U)
      [[unlikely]] {
    return FindAmongOwn(session, resource, wanted);
  }
  const Request* strongest = nullptr;
  ForEachHoldOf(session, resource, session.RefOf(session.own()), [&](const Request& hold) {
    if (hold.scope != wanted.scope || wanted.mode.value_or(hold.mode()) != hold.mode()) return;
    if (wanted.only_permit && !IsPermit(hold.mode())) return;
    // Of permits the newest goes first, as nested blocks expect.
    if (strongest == nullptr || hold.mode() >= strongest->mode()) strongest = &hold;
  });
  return strongest;
}

// Most releases are of the newest hold, which needs no search. kNotHeld means only that it is not
// that simple.
[[gnu::flatten]] Released ReleaseNewest(Session& session, const HoldSpec& wanted) {
  const Txn& own = session.own();
  return table::Latched(session, session.slot().latch, [&] {
    const Request* hold = table::RequestsOf(session, own, wanted.scope).Last();
    if (hold == nullptr || own.abort.cause != Cause::kNone || wanted.only_permit) {
      return Released::kNotHeld;
    }
    const Resource& resource = session[hold->resource];
    if (resource.site != wanted.site.id || !SameBytes(resource.name(), wanted.name) ||
        (wanted.mode && *wanted.mode != hold->mode())) {
      return Released::kNotHeld;
    }
    const table::Partition& partition = PartitionOf(session.header(), resource);
    return table::Latched(session, partition.latch, [&] {
      if (!wanted.even_if_stopped) CheckUp(session, wanted.site);
      if (IsSoleHold(session, resource, *hold)) [[likely]] {
        RemoveSoleHold(session, own, partition, resource, *hold);
        return Released::kYes;
      }
      const bool hands_over = hold->count == 1 && !hold->wait && NeedsGraphLatch(resource, *hold);
      return hands_over ? Released::kNeedsGraphLatch : Released::kNotHeld;
    });
  });
}

[[gnu::flatten, gnu::noinline]] Released ReleaseOne(Session& session, const HoldSpec& wanted,
                                                    const GraphLatched* latched) {
  const table::Key key(session.header(), wanted.site.id, wanted.name);
  return table::Latched(session, session.slot().latch, [&] {
    if (TakesHolds(session.own().abort.cause)) return Released::kNeedsGraphLatch;
    return table::Latched(session, key.partition.latch, [&] {
      if (!wanted.even_if_stopped) CheckUp(session, wanted.site);
      const Resource* resource = FindResource(session, key);
      const Request* hold = resource != nullptr ? FindHold(session, *resource, wanted) : nullptr;
      if (hold == nullptr) return Released::kNotHeld;
      if (hold->count > 1) {
        session.Add(hold->count, -1);
        return Released::kYes;
      }
      if (IsSoleHold(session, *resource, *hold)) [[likely]] {
        RemoveSoleHold(session, session.own(), key.partition, *resource, *hold);
        return Released::kYes;
      }
      if (NeedsGraphLatch(*resource, *hold) && latched == nullptr)
        return Released::kNeedsGraphLatch;
      if (RemoveRequest(session, *hold) != nullptr) GrantWaiters(*latched, *resource);
      return Released::kYes;
    });
  });
}

}  // namespace

bool Release(Session& session, const HoldSpec& hold) {
  TakeBackUnlessParked(session);
  Released released = ReleaseNewest(session, hold);
  if (released == Released::kNotHeld) released = ReleaseOne(session, hold, nullptr);
  if (released != Released::kNeedsGraphLatch) return released == Released::kYes;
  if (session.turn.length_ns != 0 && KeepForTurn(session)) return true;
  const bool was_held = UnderGraphLatch(session, [&](const GraphLatched& latched) {
    if (TakesHolds(session.own().abort.cause)) ReportAbort(latched);
    return ReleaseOne(session, hold, &latched) == Released::kYes;
  });
  // Only now, as the one that it woke may have had its core meanwhile.
  if (session.turn.length_ns != 0) session.turn.released_ns = os::MonotonicNs();
  return was_held;
}

void FailNotHeld(Session& session, const HoldSpec& hold) {
  const Txn& own = session.own();
  const table::Key key(session.header(), hold.site.id, hold.name);
  std::string instead;
  std::string others;
  UnderGraphLatch(session, [&](const GraphLatched& latched) {
    ReapInTheWay(latched, own, {hold.name, hold.site});
    others = DescribeOthers(latched, own, key);
    table::Latched(session, key.partition.latch, [&] {
      const Resource* resource = FindResource(session, key);
      if (resource == nullptr) return;
      if (const Request* held = FindHold(session, *resource, {.scope = Scope::kConnection})) {
        instead = Concat(", but in mode ", Word(held->mode()));
      } else if (FindHold(session, *resource, {.scope = Scope::kTransaction}) != nullptr) {
        instead = ", other than until its SQL transaction ends";
      }
    });
  });
  Fail(Cause::kNotHeld, own.name.view(), " does not hold ", hold.only_permit ? "a permit of " : "",
       DescribeLock(session, hold.site.id, hold.name), hold.mode ? " in mode " : "",
       hold.mode ? Word(*hold.mode) : "", instead, "; ", others);
}

std::int64_t ReleaseAll(Session& session, Scope scope) {
  TakeBackUnlessParked(session);
  const Txn& own = session.own();
  std::int64_t released = 0;
  const bool done = table::Latched(session, session.slot().latch, [&] {
    if (TakesHolds(own.abort.cause)) return false;
    bool all = true;
    for (const Request& hold : table::RequestsOf(session, own, scope)) {
      const Resource& resource = session[hold.resource];
      const table::Partition& partition = PartitionOf(session.header(), resource);
      all &= table::Latched(session, partition.latch, [&] {
        if (NeedsGraphLatch(resource, hold)) return false;
        released += hold.count;
        if (IsSoleHold(session, resource, hold)) {
          RemoveSoleHold(session, own, partition, resource, hold);
        } else {
          RemoveRequest(session, hold);
        }
        return true;
      });
    }
    return all;
  });
  if (done) return released;
  return released + UnderGraphLatch(session, [&](const GraphLatched& latched) {
           if (TakesHolds(own.abort.cause)) ReportAbort(latched);
           return DropHolds(latched, own, scope);
         });
}

bool IsStanding(Session& session, std::string_view name, SiteRef site, Token token) {
  const table::Key key(session.header(), site.id, name);
  const auto find_holder = [&] {
    return table::Latched(session, key.partition.latch, [&]() -> const Txn* {
      CheckUp(session, site);
      const Resource* resource = FindResource(session, key);
      if (resource == nullptr) return nullptr;
      bool is_own = false;
      ForEachHoldOf(session, *resource, session.RefOf(session.own()),
                    [&](const Request& hold) { is_own |= hold.token == token; });
      if (is_own) return &session.own();
      for (const Request& hold : Holders(session, *resource)) {
        if (hold.token == token) return &session[hold.txn];
      }
      return nullptr;
    });
  };
  TakeBackGivenUp(session);
  const Txn* holder = find_holder();
  if (holder == &session.own()) return true;
  if (holder == nullptr) return false;
  return UnderGraphLatch(session, [&](const GraphLatched& latched) {
    for (std::uint32_t reaped = 0;; session.CountHop(reaped)) {
      holder = find_holder();
      if (holder == nullptr || !ReapIfGone(latched, *holder)) return holder != nullptr;
    }
  });
}

}  // namespace lockgraph::lock
