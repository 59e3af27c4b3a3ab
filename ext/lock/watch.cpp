#include "lock/watch.h"

#include <algorithm>
#include <bit>
#include <set>
#include <tuple>
#include <utility>
#include <vector>

#include "lock/graph_latch.h"
#include "lock/reaper.h"
#include "table/holder_index.h"
#include "table/txns.h"

namespace lockgraph::lock {
namespace {

// A tick is this long for each listed sleeper, so that together they cost the same at any number.
constexpr std::int64_t kTickForEachNs = 1500 * os::kMicrosecondNs;
// Long naps end on multiples of this, as waking a core costs more than the work of a tick.
constexpr std::int64_t kTickGrainNs = 32 * os::kMillisecondNs;
// A sleeper that is this late is taken to be stopped or dead.
constexpr std::int64_t kLatenessNs = 50 * os::kMillisecondNs;

// The bell rings as a process begins to end, and its locks go only once its memory has. So rounds
// follow at growing intervals.
constexpr std::int64_t kFirstGapNs = 50 * os::kMicrosecondNs;
// The rest that a round earns, in lengths of a round.
constexpr std::int64_t kRestAfterBell = 5;
constexpr std::int64_t kUsualRest = 200;
// Rest taken this long before a bell counts too, so only a stream of deaths is followed slowly.
constexpr std::int64_t kSavedRestNs = 12 * os::kMillisecondNs;

std::atomic<std::uint64_t>& WordOf(const table::Actor& actor, std::uint32_t index) {
  return actor.header().sleepers.listed.at(index / 64);
}
std::uint64_t BitOf(std::uint32_t index) { return std::uint64_t{1} << index % 64; }

std::int64_t CountListed(const table::Actor& actor) {
  std::int64_t count = 0;
  for (const auto& word : actor.header().sleepers.listed) count += std::popcount(word.load());
  return count;
}

// A time too far ahead is from damage, or from a container that counts from another start.
bool IsAhead(std::int64_t time_ns, std::int64_t now_ns) {
  return time_ns > now_ns && time_ns - now_ns <= 2 * kLongestTickNs;
}

bool IsPunctual(const Slot& slot, std::int64_t now_ns) {
  return IsAhead(slot.awake_by_ns + kLatenessNs, now_ns);
}

// Until `visit` returns false. One that is late is struck off, and lists itself again if it runs.
template <typename Visit>
void ForEachOtherSleeper(const table::Actor& actor, Visit&& visit) {
  const std::int64_t now_ns = os::MonotonicNs();
  for (std::uint32_t index = 0; index < actor.SlotCount(); ++index) {
    if ((WordOf(actor, index) & BitOf(index)) == 0 || index == actor.slot_index()) continue;
    if (!IsPunctual(actor.SlotAt(index), now_ns)) {
      WordOf(actor, index) &= ~BitOf(index);
    } else if (!visit(actor.SlotAt(index))) {
      return;
    }
  }
}

// One look at the blockers of all the other sleepers.
class Round {
 public:
  explicit Round(Session& session) : session_(session) {}

  void Run() {
    UnderGraphLatch(session_, [&](const GraphLatched& latched) {
      ForEachOtherSleeper(session_, [&](const Slot& sleeper) {
        if (MustLookItself(latched, sleeper)) latched.Wake(sleeper);
        return true;
      });
    });
    // The kernel is asked with the latch free, and once for each process.
    std::ranges::sort(awaited_);
    std::uint64_t asked = table::kFreeSlot;
    bool is_alive = true;
    for (const auto& [process, owner, sleeper] : awaited_) {
      if (std::exchange(asked, process) != process) is_alive = session_.file().IsAlive(process);
      if (is_alive) continue;
      Reap(*owner, process);
      session_.Wake(*sleeper);
      session_.WakeSleepers();
    }
  }

 private:
  // A sleeper at a semaphore would look at only a few of its holders.
  void Reap(const Slot& owner, std::uint64_t process) {
    if (owner.process != process) return;
    UnderGraphLatch(session_, [&](const GraphLatched& latched) {
      if (owner.process == process && owner.txn.id != 0) ReapIfGone(latched, owner.txn);
    });
  }

  // Whether ReapIfGone() may find work other than a death. Notes the process whose death it awaits.
  bool MayBeGone(const GraphLatched& latched, const Txn& txn, const Slot& sleeper) {
    if (txn.remote.mirror_count != 0 || txn.remote.host != kThisHost) return true;
    const Slot* owner = latched.Find(txn.owner);
    if (owner == nullptr) return txn.lease.ttl_ns != 0 && txn.lease.expires_ns <= now_ns_;
    if (owner == &sleeper) return false;
    awaited_.emplace_back(owner->process, owner, &sleeper);
    if (txn.kind == TxnKind::kNamed) return false;
    const table::Wait* wait = table::WaitsOf(latched, txn).Last();
    return owner->given_up != 0 ||
           (wait != nullptr && wait->deadline_ns != 0 && wait->deadline_ns <= now_ns_);
  }

  bool MustLookItself(const GraphLatched& latched, const Slot& sleeper) {
    const TxnId id = sleeper.awaited;
    const Txn* txn = id == sleeper.txn.id ? &sleeper.txn : table::FindTxn(latched, id);
    if (txn == nullptr || txn->waits.empty() || MayBeGone(latched, *txn, sleeper)) return true;
    const Request& request = latched[latched[txn->waits.first].request];
    const Resource& resource = latched[request.resource];
    if (!IsPermit(request.mode())) {
      const Request* blocker = FirstBlocker(latched, resource, *txn, request.mode(), &request);
      return blocker != nullptr && MayBeGone(latched, latched[blocker->txn], sleeper);
    }
    const Request& first = latched[resource.waiters.first];
    if (&first != &request && MayBeGone(latched, latched[first.txn], sleeper)) return true;
    // The first in line may be stopped, or a request that nobody sleeps on.
    if (!semaphores_.insert(&resource).second) return false;
    for (const Request& hold : Holders(latched, resource)) {
      if (MayBeGone(latched, latched[hold.txn], sleeper)) return true;
    }
    return false;
  }

  Session& session_;
  const std::int64_t now_ns_ = os::MonotonicNs();
  // A process, its slot, and a sleeper that it keeps waiting.
  std::vector<std::tuple<std::uint64_t, const Slot*, const Slot*>> awaited_;
  std::set<const Resource*> semaphores_;
};

}  // namespace

void Watch::Nap(std::int64_t tick_ns, TxnId awaited) {
  const std::int64_t now_ns = os::MonotonicNs();
  if (began_ns_ == 0) began_ns_ = now_ns;
  if (awaited == 0 || now_ns - began_ns_ < kFrontTickNs) return sleeper_.Nap(tick_ns);
  const std::uint32_t index = session_.slot_index();
  session_.slot().awaited = awaited;
  session_.slot().awake_by_ns = now_ns + tick_ns;
  is_listed_ = true;
  if ((WordOf(session_, index) & BitOf(index)) == 0) WordOf(session_, index) |= BitOf(index);
  TakeWatch(now_ns) ? NapAsWatcher(tick_ns) : NapInCrowd(tick_ns, now_ns);
}

bool Watch::TakeWatch(std::int64_t now_ns) {
  std::atomic<std::uint32_t>& watcher = session_.header().sleepers.watcher;
  const std::uint32_t own = session_.slot_index() + 1;
  std::uint32_t number = watcher;
  if (number == own) return true;
  if (number - 1 < session_.SlotCount() && IsPunctual(session_.SlotAt(number - 1), now_ns)) {
    return false;
  }
  return watcher.compare_exchange_strong(number, own);
}

void Watch::MakeRound() {
  const std::int64_t began_ns = os::MonotonicNs();
  if (CountListed(session_) > 1) Round(session_).Run();
  const std::int64_t now_ns = os::MonotonicNs();
  // The lesser of the last two, as a round may have lost its core on the way.
  const std::int64_t last_ns = std::exchange(round_ns_, now_ns - began_ns);
  const std::int64_t cost_ns = std::min(last_ns, round_ns_);
  gap_ns_ = std::min(gap_ns_ + gap_ns_ / 4, kLongestTickNs);
  rested_ns_ = std::max(rested_ns_, now_ns - kSavedRestNs) +
               std::min(kRestAfterBell * cost_ns, kLongestTickNs);
  const std::int64_t usual_ns = std::max(kUsualRest * cost_ns, kFrontTickNs);
  due_ns_ = std::max(rested_ns_, now_ns + std::min(gap_ns_, usual_ns));
}

void Watch::NapAsWatcher(std::int64_t tick_ns) {
  const std::int64_t now_ns = os::MonotonicNs();
  // Otherwise everyone's own tick comes as soon as a round would.
  if (gap_ns_ < kFrontTickNs || IsAhead(session_.header().sleepers.slow_until_ns, now_ns)) {
    if (now_ns >= due_ns_) MakeRound();
    tick_ns = std::min(tick_ns, due_ns_ - os::MonotonicNs());
  }
  if (!sleeper_.NapAtBell(tick_ns)) return;
  gap_ns_ = kFirstGapNs;
  due_ns_ = rested_ns_;
}

void Watch::NapInCrowd(std::int64_t tick_ns, std::int64_t now_ns) {
  // Never longer than it has waited so far, so that a short wait is soon interrupted.
  const std::int64_t slow_ns =
      std::min({CountListed(session_) * kTickForEachNs, now_ns - began_ns_, kLongestTickNs});
  if (slow_ns <= tick_ns) return sleeper_.Nap(tick_ns);
  std::int64_t until_ns = now_ns + slow_ns;
  if (slow_ns > 2 * kTickGrainNs) until_ns -= until_ns % kTickGrainNs;
  session_.slot().awake_by_ns = until_ns;
  std::atomic<std::int64_t>& latest_ns = session_.header().sleepers.slow_until_ns;
  if (!IsAhead(latest_ns, now_ns) || latest_ns < until_ns) latest_ns = until_ns;
  // A watcher that has just left may have seen nobody to hand over to.
  sleeper_.Nap(session_.header().sleepers.watcher != 0 ? until_ns - now_ns : tick_ns);
}

void Watch::Leave() noexcept {
  const table::Sleepers& sleepers = session_.header().sleepers;
  const std::uint32_t index = session_.slot_index();
  WordOf(session_, index) &= ~BitOf(index);
  std::uint32_t own = index + 1;
  const bool was_watcher = sleepers.watcher.compare_exchange_strong(own, 0);
  // With no watcher, this may be the one that was woken to take over.
  if ((!was_watcher && own != 0) || !IsAhead(sleepers.slow_until_ns, os::MonotonicNs())) return;
  ForEachOtherSleeper(session_, [&](const Slot& heir) {
    session_.Wake(heir);
    return false;
  });
  session_.WakeSleepers();
}

}  // namespace lockgraph::lock
