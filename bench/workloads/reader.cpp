#include "workloads/reader.h"

#include <algorithm>

#include "harness/child.h"
#include "harness/report.h"
#include "harness/timing.h"
#include "harness/workers.h"
#include "managers/ours.h"

namespace lockgraph::bench {
namespace {

constexpr std::size_t kNamesPerWorker = 1000;
constexpr std::int64_t kStandingWaits = 10;

void AddStandingWaits(const Connection& connection) {
  for (std::int64_t wait = 0; wait < kStandingWaits; ++wait) {
    for (int transaction = 0; transaction < 2; ++transaction) {
      connection.Text("SELECT lock_request(lock_begin(), ?)", Concat("busy:", wait));
    }
  }
}

std::int64_t ReadWaits(const Worker& worker, const Ours& space, bool reads) {
  const Connection connection(space.database());
  Statement waits(connection, "SELECT * FROM lock_waits");
  worker.Start();
  std::int64_t count = 0;
  while (worker.Running()) {
    if (!reads) continue;
    std::int64_t rows = 0;
    while (waits.Next()) ++rows;
    if (rows != kStandingWaits) GiveUp("lock_waits has ", rows, " rows, not ", kStandingWaits);
    ++count;
  }
  return count;
}

std::int64_t LockInTurn(const Worker& worker, Ours& space) {
  const auto names = MakeNames(kNamesPerWorker, worker.index() * kNamesPerWorker);
  const auto locker = space.Connect(worker.index());
  worker.Start();
  std::size_t count = 0;
  for (; worker.Running(); ++count) {
    locker->Acquire(names[count % kNamesPerWorker]);
    locker->Release(names[count % kNamesPerWorker]);
  }
  return static_cast<std::int64_t>(count);
}

}  // namespace

ReaderResult RunReader(const Reader& reader) {
  Ours space;
  Progress(Concat("reader: taking ", reader.held, " locks"));
  Statement acquire(space.keeper(), "SELECT lock_acquire('idle:' || ?)");
  for (int lock = 0; lock < reader.held; ++lock) acquire.Run(lock);
  AddStandingWaits(space.keeper());

  const Crew crew{std::clamp<std::size_t>(CoreCount(), 2, 8), reader.seconds};
  std::vector<double> reads_per_second;
  const auto rates = InterleavedMedians("reader", reader.rounds, 2, [&](std::size_t reads) {
    const Shared<std::atomic<std::int64_t>> pairs;
    const Shared<std::int64_t> read_count;
    const double seconds = RunWorkers(crew, [&](const Worker& worker) {
      Pin(0, worker.index());
      if (worker.index() == 0) {
        *read_count = ReadWaits(worker, space, reads != 0);
      } else {
        *pairs += LockInTurn(worker, space);
      }
    });
    if (reads != 0) reads_per_second.push_back(static_cast<double>(*read_count) / seconds);
    return static_cast<double>(*pairs) / seconds;
  });
  return {rates[0], rates[1], Median(reads_per_second)};
}

}  // namespace lockgraph::bench
