#pragma once

#include <atomic>
#include <cstdint>
#include <cstring>
#include <type_traits>
#include <vector>

#include "history/ring_file.h"
#include "os/clock.h"
#include "table/layout.h"
#include "table/side_file.h"

namespace lockgraph::table {

// How long a call with no timeout of its own waits for a latch whose holder is stopped.
constexpr std::int64_t kLatchTimeoutNs = 10 * os::kSecondNs;

// One connection's hands on the side file: its slot, its latches and its undo log.
//
// The file changes in steps. Set() logs each old value in the slot before it writes, and Commit()
// ends the step by emptying the log. Whoever finds the actor dead plays the log back, so every
// structure need only be whole between steps. Taking or leaving a latch ends a step.
class Actor {
 public:
  // Takes a free slot, or failing that a dead connection's, whose transactions are then still
  // there.
  Actor(const SideFile& file, Interrupted interrupted);
  // Leaves the slot to be reaped, unless Vacate() has freed it.
  ~Actor();
  Actor(const Actor&) = delete;
  Actor& operator=(const Actor&) = delete;

  [[nodiscard]] const SideFile& file() const { return file_; }
  [[nodiscard]] const Header& header() const { return *reinterpret_cast<const Header*>(base_); }
  [[nodiscard]] const Slot& slot() const { return *slot_; }
  [[nodiscard]] std::uint32_t slot_index() const { return number_ - 1; }
  [[nodiscard]] const Slot& SlotAt(std::uint32_t index) const {
    return *reinterpret_cast<const Slot*>(base_ + kSlotsOffset + std::size_t{index} * kSlotBytes);
  }
  [[nodiscard]] std::uint32_t SlotCount() const {
    return std::min(header().slot_count.load(), kMaxConnections);
  }

  template <typename Record>
  [[gnu::always_inline]] const Record& operator[](Ref<Record> ref) {
    if (ref.offset - kSlotsOffset >= known_span_ || ref.offset % alignof(Record) != 0)
        [[unlikely]] {
      CheckOffset(ref.offset, alignof(Record));
    }
    return *reinterpret_cast<const Record*>(base_ + ref.offset);
  }
  template <typename Record>
  const Record* Find(Ref<Record> ref) {
    return ref ? &(*this)[ref] : nullptr;
  }
  template <typename Record>
  [[nodiscard]] Ref<Record> RefOf(const Record& record) const {
    return {static_cast<std::uint32_t>(reinterpret_cast<const std::byte*>(&record) - base_)};
  }

  // Counts a step along a chain. A chain longer than the file could hold has a loop in it.
  void CountHop(std::uint32_t& hops) const {
    if (++hops > known_span_ / kGrain) [[unlikely]] {
      file_.FailDamaged();
    }
  }

  template <typename Field>
  [[gnu::always_inline]] void Set(const Field& field, const std::type_identity_t<Field>& value) {
    static_assert(std::is_trivially_copyable_v<Field>);
    const auto* bytes = reinterpret_cast<const std::byte*>(&field);
    for (std::size_t done = 0; done < sizeof(Field); done += sizeof(std::uint64_t)) {
      Remember(bytes + done, std::min(sizeof(Field) - done, sizeof(std::uint64_t)));
    }
    const_cast<Field&>(field) = value;
  }
  template <typename Number>
  [[gnu::always_inline]] void Add(const Number& field, std::int64_t change) {
    Set(field, static_cast<Number>(field + static_cast<Number>(change)));
  }
  void Count(Stat stat) { Add(header().stats[static_cast<std::size_t>(stat)], 1); }

  // Logs up to 8 bytes that are about to be overwritten.
  [[gnu::always_inline]] void Remember(const void* address, std::size_t size) {
    if (undo_count_ == slot_->undo.size()) [[unlikely]] {
      file_.FailDamaged();
    }
    UndoEntry& entry = slot_->undo[undo_count_];
    entry.offset = static_cast<std::uint32_t>(static_cast<const std::byte*>(address) - base_);
    entry.size = static_cast<std::uint32_t>(size);
    std::memcpy(&entry.old_bytes, address, size);
    PublishUndoCount(undo_count_ + 1);
  }

  [[gnu::always_inline]] void Commit() noexcept {
    PublishUndoCount(0);
    if (holds_pages_) [[unlikely]] {
      holds_pages_ = false;
      Leave(header().pages_latch);
    }
  }
  void Rollback() noexcept;

  // Raises `timeout` or `interrupted` where the holder is alive and does not let go.
  [[gnu::always_inline]] void Enter(const Latch& latch) {
    if (!TryEnter(latch)) [[unlikely]] {
      AwaitLatch(latch);
    }
  }
  static void Leave(const Latch& latch) noexcept {
    latch.holder.store(0, std::memory_order_release);
  }
  // Holds the pages latch until the step ends.
  void EnterPages() {
    if (!holds_pages_) Enter(header().pages_latch);
    holds_pages_ = true;
  }

  // Bounds each latch wait of the current call. A short timeout still gets half a second, so that
  // a busy machine is not taken for a stopped process.
  void set_latch_timeout(std::int64_t duration_ns) { latch_timeout_ns_ = duration_ns; }
  [[nodiscard]] const Interrupted& interrupted() const { return interrupted_; }
  void StopAskingAboutInterrupts() {
    interrupted_ = [] { return false; };
  }
  // In a forked child the actor is the parent's, and the file is not even mapped.
  [[nodiscard]] bool IsInherited() const { return fork_generation_ != os::fork_generation; }

  // Where the slot's connection is dead: takes the slot, undoes its step and frees its latches.
  // The caller must then store kAbandonedSlot or kFreeSlot in it.
  bool TakeOver(const Slot& other);
  void Vacate();

  // Tells the slot's connection to look again. Call it after the step that it should see.
  void Wake(const Slot& other);
  // The system calls for Wake(), put off until the latches are free.
  void WakeSleepers() noexcept;

  // Those that have yet to hear of something that this actor did.
  HostSet hosts_to_await = 0;

  // Records for the history file, put off until the latches are free. See table/events.h.
  std::vector<history::PlacedRecord> unwritten;
  // The last request that it took out of waiters' way. That is who they were waiting for.
  struct {
    Ref<Resource> resource;
    TxnId txn = 0;
  } last_to_leave;

 private:
  bool TryEnter(const Latch& latch) const {
    std::uint32_t expected = 0;
    return latch.holder.compare_exchange_strong(expected, number_, std::memory_order_acq_rel);
  }
  void PublishUndoCount(std::uint32_t count) noexcept {
    // Only a death can cut in, so the compiler's order is all that matters.
    std::atomic_signal_fence(std::memory_order_seq_cst);
    undo_count_ = count;
    slot_->undo_count.store(count, std::memory_order_relaxed);
    std::atomic_signal_fence(std::memory_order_seq_cst);
  }
  [[gnu::cold]] void AwaitLatch(const Latch& latch);
  [[gnu::cold]] void CheckOffset(std::uint32_t offset, std::size_t alignment);
  void MeasureFile();
  std::uint32_t ClaimSlot();
  void Undo(const Slot& of) const noexcept;

  std::byte* base_;
  const Slot* slot_ = nullptr;
  // How far past kSlotsOffset the file was last seen to reach.
  std::uint32_t known_span_ = 0;
  std::uint32_t undo_count_ = 0;
  std::uint32_t number_ = 0;
  bool holds_pages_ = false;
  std::int64_t latch_timeout_ns_ = kLatchTimeoutNs;
  const SideFile& file_;
  std::uint32_t fork_generation_ = os::fork_generation;
  Interrupted interrupted_;
  std::vector<const Slot*> to_wake_;
};

// Runs `body` as the holder of `latch`. An error undoes the step that it was in.
template <typename Body>
[[gnu::always_inline]] inline auto Latched(Actor& actor, const Latch& latch, Body&& body) {
  actor.Commit();
  actor.Enter(latch);
  // Not a catch and a rethrow, each of which would cost as much as the first throw.
  struct Exit {
    Actor& actor;
    const Latch& latch;
    bool failed = true;
    [[gnu::always_inline]] ~Exit() {
      failed ? actor.Rollback() : actor.Commit();
      Actor::Leave(latch);
    }
  } exit{actor, latch};
  if constexpr (std::is_void_v<decltype(body())>) {
    body();
    exit.failed = false;
  } else {
    auto result = body();
    exit.failed = false;
    return result;
  }
}

}  // namespace lockgraph::table
