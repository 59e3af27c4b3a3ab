#include "core/prevention.h"

#include <algorithm>
#include <array>
#include <functional>
#include <unordered_map>
#include <unordered_set>

namespace lockgraph {
namespace {

// The oldest entry of each mode among those added.
class Oldest {
 public:
  void Add(const QueueEntry& entry) {
    const QueueEntry*& oldest = by_mode_[Index(entry.mode)];
    if (oldest == nullptr || entry.key.timestamp < oldest->key.timestamp) oldest = &entry;
  }

  // An older node's entry that conflicts with this one, if any.
  [[nodiscard]] const QueueEntry* Against(const QueueEntry& entry) const {
    for (const QueueEntry* oldest : by_mode_) {
      if (oldest != nullptr && oldest->key.timestamp < entry.key.timestamp &&
          oldest->node != entry.node && Conflicts(entry.mode, oldest->mode)) {
        return oldest;
      }
    }
    return nullptr;
  }

 private:
  std::array<const QueueEntry*, kModeCount> by_mode_{};
};

class Court {
 public:
  explicit Court(const Queue& queue) : queue_(queue) {}

  // A node that waits for its own hold is a cycle that no order of timestamps rules out.
  void JudgeSelfWaits() {
    const auto joined = [](const QueueEntry& entry) { return entry.txn != entry.node; };
    if (std::ranges::none_of(queue_.holders, joined) &&
        std::ranges::none_of(queue_.waiters, joined)) {
      return;
    }
    std::unordered_map<TxnId, std::vector<const QueueEntry*>> by_node;
    for (const QueueEntry& holder : queue_.holders) by_node[holder.node].push_back(&holder);
    for (const QueueEntry& waiter : queue_.waiters) {
      for (const QueueEntry* blocker : by_node[waiter.node]) {
        if (Blocks(*blocker, waiter)) Pass(Cause::kDeadlock, waiter, *blocker);
      }
      if (Stays(waiter)) by_node[waiter.node].push_back(&waiter);
    }
  }

  void WaitDie() {
    Oldest ahead;
    for (const QueueEntry& holder : queue_.holders) ahead.Add(holder);
    for (const QueueEntry& waiter : queue_.waiters) {
      if (const QueueEntry* older = ahead.Against(waiter)) Pass(Cause::kDied, waiter, *older);
      if (Stays(waiter)) ahead.Add(waiter);
    }
  }

  void WoundWait() {
    Oldest behind;
    const auto judge = [&](const QueueEntry& entry) {
      if (const QueueEntry* older = behind.Against(entry)) Pass(Cause::kWounded, *older, entry);
    };
    for (auto waiter = queue_.waiters.rbegin(); waiter != queue_.waiters.rend(); ++waiter) {
      judge(*waiter);
      if (Stays(*waiter)) behind.Add(*waiter);
    }
    std::ranges::for_each(queue_.holders, judge);
  }

  // Any of the holders and of those ahead may come to hold the permits. So that one of the holders
  // is always on the right side in age, those on the wrong side must be too few to hold them all.
  void JudgePermits(Method method) {
    const auto age = [](const QueueEntry* entry) { return entry->key.timestamp; };
    std::vector<const QueueEntry*> by_age;
    for (const QueueEntry& holder : queue_.holders) by_age.push_back(&holder);
    std::ranges::stable_sort(by_age, {}, age);
    for (const QueueEntry& waiter : queue_.waiters) {
      const auto permits = static_cast<std::ptrdiff_t>(PermitsOf(waiter.mode));
      while (Stays(waiter)) {
        const auto own = std::ranges::lower_bound(by_age, age(&waiter), {}, age);
        const auto younger = std::ranges::upper_bound(by_age, age(&waiter), {}, age);
        if (younger - own >= permits) {
          Pass(Cause::kDeadlock, waiter, **own);
        } else if (method == Method::kWaitDie && younger - by_age.begin() >= permits) {
          Pass(Cause::kDied, waiter, *by_age.front());
        } else if (method == Method::kWoundWait && by_age.end() - own >= permits) {
          Pass(Cause::kWounded, waiter, *by_age.back());
        } else {
          by_age.insert(younger, &waiter);
          break;
        }
        std::erase_if(by_age, [&](const QueueEntry* entry) { return !Stays(*entry); });
      }
    }
  }

  std::vector<Sentence> Take() { return std::move(sentences_); }

 private:
  [[nodiscard]] bool Stays(const QueueEntry& entry) const {
    return !sentenced_.contains(entry.txn);
  }

  void Pass(Cause cause, const QueueEntry& waiter, const QueueEntry& blocker) {
    const QueueEntry& loser = cause == Cause::kWounded ? blocker : waiter;
    if (!sentenced_.insert(loser.txn).second) return;
    const std::less<> before;
    const bool hard = !before(&blocker, queue_.holders.data()) &&
                      before(&blocker, queue_.holders.data() + queue_.holders.size());
    sentences_.push_back({loser.node,
                          loser.txn,
                          cause,
                          {waiter.node, blocker.node, waiter.id, blocker.id, queue_.site, hard}});
  }

  const Queue& queue_;
  std::unordered_set<TxnId> sentenced_;
  std::vector<Sentence> sentences_;
};

}  // namespace

std::vector<Sentence> Prevent(const Queue& queue, Method method) {
  Court court(queue);
  if (IsSemaphore(queue)) {
    court.JudgePermits(method);
    return court.Take();
  }
  court.JudgeSelfWaits();
  if (method == Method::kWaitDie) court.WaitDie();
  if (method == Method::kWoundWait) court.WoundWait();
  return court.Take();
}

}  // namespace lockgraph
