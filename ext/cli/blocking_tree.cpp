#include "blocking_tree.h"

#include <deque>
#include <set>
#include <unordered_set>

#include "core/queue_rules.h"
#include "graph/resolve.h"
#include "lock/turns.h"

namespace lockgraph::cli {
namespace {

// A longer chain goes on in a tree of its own, so that it stays on the screen.
constexpr int kDeepestWaiter = 6;
constexpr std::size_t kCycleStepsShown = 12;

class Forest {
 public:
  Forest(const space::Snapshot& snapshot, std::int64_t now_us)
      : snapshot_(snapshot), now_us_(now_us) {
    for (const space::TxnRow& txn : snapshot.txns) rows_[txn.id] = &txn;
    for (const Queue& queue : snapshot.queues) Survey(queue);
  }

  Trees Draw() {
    for (const space::TxnRow& txn : snapshot_.txns) {
      if (!waiting_.contains(txn.id)) AddTree(txn.id);
    }
    for (const graph::Group& group : graph::FindGroups(snapshot_.queues, snapshot_.policy)) {
      out_ += DescribeCycle(group);
      AddTree(group.path.front());
    }
    // What is left waits in a queue that no holder blocks, as at a site that is down.
    for (const Queue& queue : snapshot_.queues) {
      for (const QueueEntry& waiter : queue.waiters) {
        if (shown_.contains(waiter.id)) continue;
        out_ += Concat("\n", Describe(waiter.txn), "  waits ", Since(waiter), " for ",
                       NameOf(queue), " in ", Word(waiter.mode), "\n");
        AddHolds(waiter.node, "", 0);
      }
    }
    AddContinuations();
    return {std::move(out_), std::move(described_)};
  }

 private:
  // A hold that is in the way of some waiter.
  struct HeldLock {
    const Queue* queue;
    const QueueEntry* entry;
    // Its transaction waits in the same queue, so it blocks fewer than others of its mode.
    bool upgrading;
  };

  void Survey(const Queue& queue) {
    std::array<std::vector<const QueueEntry*>, kModeCount> two_of_mode;
    std::unordered_set<TxnId> waiting_here;
    for (const QueueEntry& waiter : queue.waiters) {
      waiting_.insert(waiter.node);
      auto& samples = two_of_mode.at(Index(waiter.mode));
      waiting_here.insert(waiter.txn);
      if (samples.empty() || (samples.size() == 1 && samples[0]->txn != waiter.txn)) {
        samples.push_back(&waiter);
      }
    }
    for (const QueueEntry& holder : queue.holders) {
      const auto blocks = [&](const QueueEntry* waiter) { return Blocks(holder, *waiter); };
      if (std::ranges::any_of(
              two_of_mode, [&](const auto& some) { return std::ranges::any_of(some, blocks); })) {
        holds_[holder.node].push_back({&queue, &holder, waiting_here.contains(holder.txn)});
      }
    }
  }

  void AddTree(TxnId root) {
    if (!holds_.contains(root)) return;
    out_ += Concat("\n", Describe(root), "\n");
    AddHolds(root, "", 0);
    AddContinuations();
  }

  void AddContinuations() {
    for (; !continued_.empty(); continued_.pop_front()) {
      if (!holds_.contains(continued_.front())) continue;
      out_ += Concat("\n", Printable(snapshot_.txn_names.at(continued_.front())), ", continued\n");
      AddHolds(continued_.front(), "", 0);
    }
  }

  void AddHolds(TxnId node, const std::string& indent, int depth) {
    const auto taken = holds_.extract(node);
    if (!taken) return;
    for (const HeldLock& hold : taken.mapped()) {
      const bool last = &hold == &taken.mapped().back();
      const bool first_time =
          listed_.emplace(hold.queue, hold.entry->mode, hold.upgrading ? node : 0).second;
      const bool is_next = rows_.at(hold.entry->txn)->awaits_outsider &&
                           hold.queue->name.starts_with(lock::kWriteLockPrefix);
      out_ += Concat(indent, last ? "└─ " : "├─ ", is_next ? "is first in line for " : "holds ",
                     NameOf(*hold.queue), " in ", Word(hold.entry->mode), " for ",
                     Since(*hold.entry), first_time ? "\n" : "  (its waiters are above)\n");
      if (first_time) AddWaiters(hold, indent + (last ? "   " : "│  "), depth + 1);
    }
  }

  // Those that the hold blocks, and those that only queue behind one of them.
  void AddWaiters(const HeldLock& hold, const std::string& indent, int depth) {
    Claims held;
    for (const QueueEntry& holder : hold.queue->holders) held.Add(holder.txn, holder.mode);
    Claims ahead;
    std::vector<const QueueEntry*> waiters;
    for (const QueueEntry& waiter : hold.queue->waiters) {
      if (Blocks(*hold.entry, waiter) ||
          (!held.Block(waiter.txn, waiter.mode) && ahead.Block(waiter.txn, waiter.mode))) {
        ahead.Add(waiter.txn, waiter.mode);
        waiters.push_back(&waiter);
      }
    }
    for (const QueueEntry* waiter : waiters) {
      const bool last = waiter == waiters.back();
      const bool too_deep = depth == kDeepestWaiter && holds_.contains(waiter->node);
      shown_.insert(waiter->id);
      out_ += Concat(indent, last ? "└─ " : "├─ ", Describe(waiter->txn), "  waits ",
                     Since(*waiter), " for ", Word(waiter->mode),
                     Blocks(*hold.entry, *waiter) ? "" : ", behind those ahead",
                     too_deep ? "  (continued below)\n" : "\n");
      if (too_deep) {
        continued_.push_back(waiter->node);
      } else {
        AddHolds(waiter->node, indent + (last ? "   " : "│  "), depth);
      }
    }
  }

  [[nodiscard]] std::string DescribeCycle(const graph::Group& group) const {
    const auto name = [&](TxnId node) { return Printable(snapshot_.txn_names.at(node)); };
    std::string text = group.victim != 0 ? "\nDeadlock: " : "\nCycle that a new order would undo: ";
    for (std::size_t step = 0; step < std::min(group.path.size(), kCycleStepsShown); ++step) {
      text += name(group.path[step]) + " → ";
    }
    if (group.path.size() > kCycleStepsShown) {
      text += Concat(group.path.size() - kCycleStepsShown, " more → ");
    }
    text += name(group.path.front());
    return text +
           (group.victim != 0 ? Concat("; the victim would be ", name(group.victim), "\n") : "\n");
  }

  std::string Describe(TxnId txn) {
    described_.insert(txn);
    return DescribeTxn(*rows_.at(txn));
  }
  [[nodiscard]] std::string NameOf(const Queue& queue) const {
    return DescribeName(queue.name, snapshot_.site_names.at(queue.site));
  }
  [[nodiscard]] std::string Since(const QueueEntry& entry) const {
    return DescribeDuration(now_us_ - entry.since_us);
  }

  const space::Snapshot& snapshot_;
  const std::int64_t now_us_;
  std::unordered_map<TxnId, const space::TxnRow*> rows_;
  std::unordered_set<TxnId> waiting_;
  // By node. An entry goes once it is drawn.
  std::unordered_map<TxnId, std::vector<HeldLock>> holds_;
  std::set<std::tuple<const Queue*, Mode, TxnId>> listed_;
  std::unordered_set<RequestId> shown_;
  std::unordered_set<TxnId> described_;
  std::deque<TxnId> continued_;
  std::string out_;
};

}  // namespace

std::string DescribeDuration(std::int64_t duration_us) {
  const std::int64_t ms = std::max<std::int64_t>(duration_us, 0) / 1000;
  const std::int64_t seconds = ms / 1000;
  const std::int64_t minutes = seconds / 60;
  const std::int64_t hours = minutes / 60;
  if (seconds == 0) return Concat(ms, " ms");
  if (minutes == 0) return Concat(seconds, ".", ms / 100 % 10, " s");
  if (hours == 0) return Concat(minutes, " min ", seconds % 60, " s");
  return Concat(hours, " h ", minutes % 60, " min");
}

std::string DescribeName(std::string_view name, std::string_view site) {
  return site == "local" ? Quote(name) : Concat(Quote(name), " at ", Printable(site));
}

std::string Squeeze(std::string_view statement) {
  std::string line;
  for (const char letter : Trim(statement)) {
    const bool is_space = letter == ' ' || (letter >= '\t' && letter <= '\r');
    if (!is_space || !line.ends_with(' ')) line += is_space ? ' ' : letter;
  }
  return line;
}

std::string DescribeTxn(const space::TxnRow& txn) {
  std::vector<std::string> facts;
  if (txn.pid != 0) facts.push_back(Concat(Printable(txn.program), ", pid ", txn.pid));
  if (!txn.label.empty()) facts.push_back(Quote(txn.label));
  if (txn.state != "active" && txn.state != "waiting") facts.emplace_back(txn.state);
  if (!txn.note.empty()) facts.push_back(Concat("note ", Quote(txn.note)));
  std::string text = Printable(txn.name);
  for (const std::string& fact : facts) text += (&fact == &facts.front() ? " (" : ", ") + fact;
  if (!facts.empty()) text += ")";
  return txn.awaits_outsider ? text + "  waits for a writer outside the queue" : text;
}

Trees BlockingTrees(const space::Snapshot& snapshot, std::int64_t now_us) {
  return Forest(snapshot, now_us).Draw();
}

}  // namespace lockgraph::cli
