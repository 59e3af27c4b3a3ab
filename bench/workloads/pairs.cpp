#include "workloads/pairs.h"

#include <algorithm>

#include "harness/child.h"
#include "harness/timing.h"

namespace lockgraph::bench {
namespace {

double NanosecondsPerPair(Locker& locker, const std::vector<LockName>& names, double seconds) {
  constexpr int kPairsPerClockRead = 64;
  const std::int64_t start = NowNs();
  std::size_t next = 0;
  double pairs = 0;
  double elapsed = 0;
  while (elapsed < seconds) {
    for (int pair = 0; pair < kPairsPerClockRead; ++pair) {
      locker.Acquire(names[next]);
      locker.Release(names[next]);
      if (++next == names.size()) next = 0;
    }
    pairs += kPairsPerClockRead;
    elapsed = SecondsSince(start);
  }
  return elapsed * 1e9 / pairs;
}

void TimeContenders(const Pairs& pairs, const std::vector<Contender>& contenders,
                    const Shared<double>& results) {
  Pin(0, 0);
  const auto names = MakeNames(static_cast<std::size_t>(pairs.names));
  const auto held = MakeNames(static_cast<std::size_t>(pairs.held), names.size());
  std::vector<std::unique_ptr<Locker>> holders;
  std::vector<std::unique_ptr<Locker>> lockers;
  for (const Contender& contender : contenders) {
    if (!held.empty()) {
      Progress(Concat("pair: taking ", held.size(), " locks in ", contender.name));
      holders.push_back(contender.manager->Connect(0));
      for (const LockName& name : held) holders.back()->Acquire(name);
    }
    lockers.push_back(contender.manager->Connect(0));
    lockers.back()->Prepare(names);
  }
  const auto medians = InterleavedMedians(
      "pair", pairs.rounds, lockers.size(),
      [&](std::size_t index) { return NanosecondsPerPair(*lockers[index], names, pairs.seconds); });
  std::copy(medians.begin(), medians.end(), results.begin());
}

}  // namespace

Table MeasurePairs(const Pairs& pairs, const std::vector<Contender>& contenders) {
  const Shared<double> nanoseconds(contenders.size());
  Child([&] { TimeContenders(pairs, contenders, nanoseconds); }).Join();

  Table table{"pair", "Lock and unlock", {"manager", "reached_by", "pair_ns", "times_floor"}};
  if (pairs.held > 0) {
    table.name = "pair_held";
    table.title += Concat(", with ", Cell(pairs.held).Text(), " other locks held");
  }
  for (std::size_t index = 0; index < contenders.size(); ++index) {
    table.rows.push_back({contenders[index].name, contenders[index].reached_by, nanoseconds[index],
                          nanoseconds[index] / nanoseconds[0]});
  }
  table.charts = {
      {Chart::Kind::kBars, "Nanoseconds a pair; lower is better", "manager", "pair_ns"}};
  return table;
}

}  // namespace lockgraph::bench
