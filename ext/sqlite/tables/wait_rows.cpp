#include "sqlite/tables/wait_rows.h"

namespace lockgraph::sqlite {
namespace {

// A queue's entries are numbered through its holders and on through its waiters.
std::size_t SizeOf(const Queue& queue) { return queue.holders.size() + queue.waiters.size(); }

const QueueEntry& EntryAt(const Queue& queue, std::size_t place) {
  const std::size_t holders = queue.holders.size();
  return place < holders ? queue.holders[place] : queue.waiters[place - holders];
}

constexpr std::size_t kLongQueue = 32;
constexpr std::size_t kMostReportedWaits = 500'000;
constexpr std::size_t kHoldersWhenThinned = 4;

// An anchor is one entry of one queue, from which edges are followed.
constexpr int kPlaceBits = 32;
constexpr std::uint64_t Anchor(std::size_t queue, std::size_t place) {
  return queue << kPlaceBits | place;
}

// A transaction that holds a name in several modes is still one blocker of each wait.
class WaitRows : public Rows {
 public:
  explicit WaitRows(const Scan& scan)
      : snapshot_(scan.reading.SnapshotOf(space::kQueuesPart)),
        from_blocker_(scan.key_column == kBlockerColumn) {
    anchors_ = &scan.reading.Lookup(Concat("waits:", scan.key_column), scan.key,
                                    [&](Reading::Index& index) { Build(index, scan.key_column); });
  }
  explicit WaitRows(const space::Snapshot& snapshot, bool thins = false)
      : snapshot_(snapshot), from_blocker_(false), thins_(thins) {
    Build(own_index_, kNoColumn);
    anchors_ = &own_index_[""];
  }

  bool Next() override {
    for (;; ++other_) {
      if (thins_ && queue_ != nullptr && SizeOf(*queue_) > kLongQueue) SkipTheCrowd();
      while (other_ >= other_end_) {
        if (anchors_seen_ == anchors_->size()) return false;
        MoveTo((*anchors_)[anchors_seen_++]);
      }
      waiter_ = from_blocker_ ? other_ : anchor_;
      blocker_ = from_blocker_ ? anchor_ : other_;
      if (IsFirstToBlock()) break;
    }
    ++other_;
    return true;
  }

  [[nodiscard]] Cell Get(int column) const override {
    const QueueEntry& waiter = EntryAt(*queue_, waiter_);
    switch (column) {
      case kWaiterColumn:
        return snapshot_.txn_names.at(waiter.node);
      case kBlockerColumn:
        return snapshot_.txn_names.at(EntryAt(*queue_, blocker_).node);
      case 2:
        return snapshot_.site_names.at(queue_->site);
      case kWaitNameColumn:
        return queue_->name;
      case 4:
        return std::string(Word(waiter.mode));
      case 5:
        return blocker_ < queue_->holders.size() ? "hard" : "soft";
      default:
        return FormatTime(waiter.since_us);
    }
  }

  [[nodiscard]] std::optional<std::int64_t> Identity() const override {
    return static_cast<std::int64_t>(EntryAt(*queue_, waiter_).id << kRowidShift ^ blocker_);
  }

 private:
  static constexpr int kRowidShift = 24;
  static constexpr std::size_t kNoPlace = SIZE_MAX;

  void Build(Reading::Index& index, int key_column) const {
    for (std::size_t number = 0; number < snapshot_.queues.size(); ++number) {
      const Queue& queue = snapshot_.queues[number];
      for (auto place = from_blocker_ ? 0 : queue.holders.size(); place < SizeOf(queue); ++place) {
        index[KeyOf(key_column, queue, place)].push_back(Anchor(number, place));
      }
    }
  }

  [[nodiscard]] std::string_view KeyOf(int column, const Queue& queue, std::size_t place) const {
    if (column == kNoColumn) return "";
    if (column == kWaitNameColumn) return queue.name;
    return snapshot_.txn_names.at(EntryAt(queue, place).node);
  }

  void MoveTo(std::uint64_t anchor) {
    const Queue& queue = snapshot_.queues[anchor >> kPlaceBits];
    if (&queue != queue_) {
      queue_ = &queue;
      std::unordered_map<TxnId, std::size_t> last_of_node;
      earlier_.clear();
      for (std::size_t place = 0; place < SizeOf(queue); ++place) {
        auto& last = last_of_node.try_emplace(EntryAt(queue, place).node, kNoPlace).first->second;
        earlier_.push_back(std::exchange(last, place));
      }
    }
    anchor_ = static_cast<std::uint32_t>(anchor);
    other_ = from_blocker_ ? std::max(anchor_ + 1, queue.holders.size()) : 0;
    other_end_ = from_blocker_ ? SizeOf(queue) : anchor_;
  }

  void SkipTheCrowd() {
    const std::size_t holders = queue_->holders.size();
    if (other_ > holders) {
      other_ = std::max(other_, anchor_ - 1);
    } else if (other_ >= kHoldersWhenThinned) {
      other_ = holders;
    }
  }

  [[nodiscard]] bool IsFirstToBlock() const {
    const QueueEntry& waiter = EntryAt(*queue_, waiter_);
    if (!Blocks(EntryAt(*queue_, blocker_), waiter)) return false;
    for (std::size_t place = earlier_[blocker_]; place != kNoPlace; place = earlier_[place]) {
      if (Blocks(EntryAt(*queue_, place), waiter)) return false;
    }
    return true;
  }

  const space::Snapshot& snapshot_;
  const bool from_blocker_;
  const bool thins_ = false;
  Reading::Index own_index_;
  const std::vector<std::uint64_t>* anchors_ = nullptr;
  std::size_t anchors_seen_ = 0;
  const Queue* queue_ = nullptr;
  // For each place in the queue, the one before it that belongs to the same node.
  std::vector<std::size_t> earlier_;
  std::size_t anchor_ = 0;
  std::size_t other_ = 0;
  std::size_t other_end_ = 0;
  std::size_t waiter_ = 0;
  std::size_t blocker_ = 0;
};

}  // namespace

std::unique_ptr<Rows> ReadWaits(const Scan& scan) { return std::make_unique<WaitRows>(scan); }
std::unique_ptr<Rows> AllWaitsOf(const space::Snapshot& snapshot) {
  return std::make_unique<WaitRows>(snapshot);
}

std::vector<const Queue*> CrowdedQueues(const space::Snapshot& snapshot) {
  std::vector<const Queue*> crowded;
  std::size_t rows = 0;
  for (const Queue& queue : snapshot.queues) {
    if (SizeOf(queue) <= kLongQueue) continue;
    crowded.push_back(&queue);
    std::array<std::size_t, kModeCount> of_mode{};
    for (std::size_t place = 0; place < SizeOf(queue); ++place) {
      const Mode mode = EntryAt(queue, place).mode;
      for (std::size_t other = 0; place >= queue.holders.size() && other < kModeCount; ++other) {
        if (Conflicts(mode, static_cast<Mode>(other))) rows += of_mode.at(other);
      }
      ++of_mode.at(Index(mode));
    }
  }
  if (rows <= kMostReportedWaits) crowded.clear();
  return crowded;
}

std::unique_ptr<Rows> ThinnedWaitsOf(const space::Snapshot& snapshot) {
  return std::make_unique<WaitRows>(snapshot, true);
}

}  // namespace lockgraph::sqlite
