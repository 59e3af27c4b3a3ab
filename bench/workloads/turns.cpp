#include "workloads/turns.h"

#include <algorithm>

#include "harness/child.h"
#include "harness/workers.h"

namespace lockgraph::bench {
namespace {

// What a name guards. Each update is a load and a later store, so an overlap loses one.
struct alignas(128) Guarded {
  std::atomic<std::int64_t> visits;
  std::atomic<std::size_t> last_visitor;
};

struct TurnCounts {
  std::int64_t visits = 0;
  std::int64_t grants = 0;  // Visits before the time was up.
  std::int64_t handovers = 0;
};

TurnCounts TakeTurns(const Worker& worker, Locker& locker, const LockName& name, Guarded& guarded) {
  constexpr auto kOrder = std::memory_order_relaxed;
  TurnCounts counts;
  while (worker.Running()) {
    if (locker.Acquire(name) != Outcome::kGranted) GiveUp("a holder of nothing was aborted");
    const bool handed_over = guarded.last_visitor.load(kOrder) != worker.index();
    guarded.last_visitor.store(worker.index(), kOrder);
    guarded.visits.store(guarded.visits.load(kOrder) + 1, kOrder);
    locker.Release(name);
    ++counts.visits;
    if (!worker.Running()) break;
    ++counts.grants;
    counts.handovers += handed_over ? 1 : 0;
  }
  return counts;
}

}  // namespace

TurnsResult RunTurns(const Turns& turns, Manager& manager) {
  const auto names = MakeNames(turns.same_name ? 1 : turns.processes);
  const Shared<Guarded> guarded(names.size());
  const Shared<TurnCounts> counts(turns.processes);
  const Crew crew{turns.processes, turns.seconds, manager.NeedsThreads()};
  const double seconds = RunWorkers(crew, [&](const Worker& worker) {
    const std::size_t mine = worker.index() % names.size();
    if (!turns.same_name) Pin(0, worker.index());
    const auto locker = manager.Connect(worker.index());
    locker->Prepare(std::span(names).subspan(mine, 1));
    worker.Start();
    counts[worker.index()] = TakeTurns(worker, *locker, names[mine], guarded[mine]);
  });

  TurnCounts total;
  std::int64_t fewest = counts[0].grants;
  for (const TurnCounts& count : counts) {
    total.visits += count.visits;
    total.grants += count.grants;
    total.handovers += count.handovers;
    fewest = std::min(fewest, count.grants);
  }
  std::int64_t overlaps = total.visits;
  for (const Guarded& each : guarded) overlaps -= each.visits;
  const auto grants = static_cast<double>(total.grants);
  return {grants / seconds, static_cast<double>(total.handovers) / seconds,
          static_cast<double>(fewest) * static_cast<double>(turns.processes) / grants, overlaps};
}

}  // namespace lockgraph::bench
