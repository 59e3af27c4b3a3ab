#include "harness/workers.h"

#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <climits>
#include <deque>
#include <future>

#include "harness/child.h"
#include "harness/timing.h"

namespace lockgraph::bench {

struct Worker::Signals {
  std::atomic<std::size_t> ready;
  std::atomic<std::uint32_t> go;
  std::atomic<bool> stop;
};

Worker::Worker(std::size_t index, Signals& signals)
    : index_(index), signals_(signals), stop_(signals.stop) {}

void Worker::Start() const {
  ++signals_.ready;
  // Hundreds that polled would leave no time to start the rest.
  while (signals_.go == 0) syscall(SYS_futex, &signals_.go, FUTEX_WAIT, 0, nullptr);
}

namespace {

void RunAsThreads(std::size_t count, const std::function<void(std::size_t)>& work) {
  // Leaked on a failure, since destroying a future would wait for a thread that may be stuck.
  auto* threads = new std::deque<std::future<void>>;
  for (std::size_t index = 0; index < count; ++index) {
    threads->push_back(std::async(std::launch::async, work, index));
  }
  while (!threads->empty()) {
    auto& thread = threads->front();
    if (thread.wait_for(std::chrono::milliseconds(20)) == std::future_status::ready) {
      thread.get();
    } else {
      threads->push_back(std::move(thread));
    }
    threads->pop_front();
  }
  delete threads;
}

}  // namespace

double RunWorkers(const Crew& crew, const std::function<void(const Worker&)>& body) {
  const Shared<Worker::Signals> signals;
  const auto work = [&](std::size_t index) { body(Worker(index, *signals)); };
  std::deque<Child> children;
  if (crew.threads) {
    children.emplace_back([&] { RunAsThreads(crew.workers, work); });
  } else {
    for (std::size_t index = 0; index < crew.workers; ++index) {
      children.emplace_back([&] { work(index); });
    }
  }
  const auto all_finished = [&] {
    bool all = true;
    for (Child& child : children) all &= child.Finished();
    return all;
  };

  Await("the workers to start", [&] { return all_finished() || signals->ready == crew.workers; });
  const std::int64_t start = NowNs();
  signals->go = 1;
  syscall(SYS_futex, &signals->go, FUTEX_WAKE, INT_MAX);
  double next_second = 1;
  for (double elapsed = 0; elapsed < crew.seconds && !all_finished();
       elapsed = SecondsSince(start)) {
    if (crew.each_second && elapsed >= next_second) {
      crew.each_second(elapsed);
      next_second += 1;
    }
    Sleep(std::min(crew.seconds - elapsed, 0.02));
  }
  signals->stop = true;
  const double seconds = SecondsSince(start);
  Await("the workers to stop", all_finished);
  return seconds;
}

}  // namespace lockgraph::bench
