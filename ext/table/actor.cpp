#include "table/actor.h"

#include "os/death_watch.h"
#include "os/failure_point.h"
#include "os/futex.h"

namespace lockgraph::table {
namespace {

constexpr int kLatchSpins = 100;
constexpr int kLatchYields = 50;
constexpr std::int64_t kLeastTimeoutNs = os::kSecondNs / 2;
constexpr std::int64_t kLongestNapNs = 4 * os::kMillisecondNs;
constexpr std::size_t kWakesPutOff = 32;

}  // namespace

Actor::Actor(const SideFile& file, Interrupted interrupted)
    : base_(file.base()), file_(file), interrupted_(std::move(interrupted)) {
  to_wake_.reserve(kWakesPutOff);
  MeasureFile();
  const std::uint32_t index = ClaimSlot();
  slot_ = &SlotAt(index);
  number_ = index + 1;
}

Actor::~Actor() {
  if (slot_ != nullptr && !IsInherited()) slot_->process = kAbandonedSlot;
}

void Actor::Vacate() {
  slot_->process = kFreeSlot;
  slot_ = nullptr;
}

std::uint32_t Actor::ClaimSlot() {
  // Asking the kernel about every slot is slow, so look for dead ones only now and then.
  constexpr std::uint32_t kSlotsBetweenSearches = 64;
  static_assert(kMaxConnections % kSlotsBetweenSearches == 0);
  for (;;) {
    std::uint32_t count = SlotCount();
    for (std::uint32_t index = 0; index < count; ++index) {
      std::uint64_t expected = kFreeSlot;
      auto& process = SlotAt(index).process;
      if (process == expected && process.compare_exchange_strong(expected, file_.process())) {
        return index;
      }
    }
    for (std::uint32_t index = 0; index < count && count % kSlotsBetweenSearches == 0; ++index) {
      if (TakeOver(SlotAt(index))) return index;
    }
    if (count == kMaxConnections) {
      Fail(Cause::kLimit, "this space already has ", kMaxConnections, " connections");
    }
    file_.file().Allocate(RefOf(SlotAt(count)).offset, kSlotBytes);
    header().slot_count.compare_exchange_strong(count, count + 1);
  }
}

void Actor::MeasureFile() {
  const std::uint64_t size =
      std::min<std::uint64_t>(file_.file().Size(), file_.file().mapped_bytes());
  if (size < kPagesOffset + kTailBytes) file_.FailDamaged();
  known_span_ = static_cast<std::uint32_t>(size - kTailBytes - kSlotsOffset);
}

void Actor::CheckOffset(std::uint32_t offset, std::size_t alignment) {
  MeasureFile();
  if (offset - kSlotsOffset >= known_span_ || offset % alignment != 0) file_.FailDamaged();
}

// Playing a log back twice does no harm, so a death in here is repaired like any other.
void Actor::Undo(const Slot& of) const noexcept {
  const std::size_t count = std::min<std::size_t>(of.undo_count, of.undo.size());
  for (std::size_t index = count; index-- > 0;) {
    const UndoEntry entry = of.undo[index];
    if (entry.size <= sizeof entry.old_bytes &&
        entry.offset <= kSlotsOffset + known_span_ + kTailBytes - entry.size) {
      std::memcpy(base_ + entry.offset, &entry.old_bytes, entry.size);
    }
  }
  of.undo_count = 0;
}

void Actor::Rollback() noexcept {
  Undo(*slot_);
  Commit();
}

bool Actor::TakeOver(const Slot& other) {
  std::uint64_t process = other.process;
  if (process == kFreeSlot || file_.IsAlive(process)) return false;
  if (!other.process.compare_exchange_strong(process, file_.process())) return false;
  try {
    MeasureFile();
  } catch (...) {
    other.process = kAbandonedSlot;
    throw;
  }
  os::FailurePoint("repair.taken_over");
  Undo(other);
  os::FailurePoint("repair.undone");

  const std::uint32_t number = (RefOf(other).offset - kSlotsOffset) / kSlotBytes + 1;
  if (header().graph_latch.holder == number) header().unsettled = true;
  bool held_any = false;
  const auto free_latch = [&](const Latch& latch) {
    if (latch.holder != number) return;
    held_any = true;
    Leave(latch);
  };
  free_latch(header().pages_latch);
  for (const Partition& partition : header().partitions) free_latch(partition.latch);
  free_latch(other.latch);
  if (header().graph_latch.holder == number) {
    for (std::uint32_t index = 0; index < SlotCount(); ++index) free_latch(SlotAt(index).latch);
    free_latch(header().graph_latch);
  }
  if (held_any) ++header().repairs;
  return true;
}

// Latches are held for well under a microsecond, so there is no queue: a waiter that does not get
// one at once is waiting for a holder that is not running.
void Actor::AwaitLatch(const Latch& latch) {
  const auto got_it = [&] {
    return latch.holder.load(std::memory_order_relaxed) == 0 && TryEnter(latch);
  };
  for (int spin = 0; spin < kLatchSpins; ++spin) {
    os::Pause();
    if (got_it()) return;
  }
  for (int yield = 0; yield < kLatchYields; ++yield) {
    os::Yield();
    if (got_it()) return;
  }

  const std::int64_t deadline = os::DeadlineAfter(std::max(latch_timeout_ns_, kLeastTimeoutNs));
  for (std::int64_t nap_ns = 20 * os::kMicrosecondNs; !got_it();
       nap_ns = std::min(2 * nap_ns, kLongestNapNs)) {
    const std::uint32_t number = latch.holder;
    if (number == 0) continue;
    if (number > SlotCount() || number == number_) file_.FailDamaged();
    const Slot& holder = SlotAt(number - 1);
    std::uint64_t vacant = kFreeSlot;
    if (holder.process.compare_exchange_strong(vacant, file_.process()) || TakeOver(holder)) {
      // Nobody else can act as that slot now, so a latch that still bears its number is damaged.
      const bool stuck = latch.holder == number;
      holder.process = vacant == kFreeSlot ? kFreeSlot : kAbandonedSlot;
      if (stuck) file_.FailDamaged();
      continue;
    }
    if (nap_ns == kLongestNapNs && interrupted_()) {
      Fail(Cause::kInterrupted, "while waiting for process ", holder.pid, " to leave the table");
    }
    if (os::MonotonicNs() > deadline) {
      Fail(Cause::kTimeout, "process ", holder.pid, " (", Printable(holder.program.view()),
           ") is stopped or stalled inside the lock table");
    }
    os::Sleep(nap_ns);
  }
}

void Actor::Wake(const Slot& other) {
  if (other.futex.wakeups.fetch_add(2) % 2 == 0) return;
  // The list never grows, so a release cannot fail for want of memory after it has granted.
  if (to_wake_.size() == kWakesPutOff) WakeSleepers();
  to_wake_.push_back(&other);
}

void Actor::WakeSleepers() noexcept {
  for (const Slot* sleeper : to_wake_) {
    const bool is_at_bell = sleeper->is_at_bell;
    if (is_at_bell) header().sleepers.bell = os::kBellRungByHand;
    os::FutexWake(is_at_bell ? header().sleepers.bell : sleeper->futex.wakeups);
  }
  to_wake_.clear();
}

}  // namespace lockgraph::table
