#include "workloads/ring.h"

#include <pthread.h>
#include <semaphore.h>

#include <cmath>

#include "harness/timing.h"
#include "harness/workers.h"
#include "managers/ours.h"

namespace lockgraph::bench {
namespace {

struct RingRecord {
  std::int64_t closed_ns;
  std::atomic<std::int64_t> found_ns;
  std::atomic<int> victims;
};

// Members act one at a time, passing a baton, so the last is the youngest and closes the ring.
class Ring {
 public:
  explicit Ring(std::size_t members) : names_(MakeNames(members)), batons_(members) {
    for (sem_t& baton : batons_) sem_init(&baton, 1, 0);
    pthread_barrierattr_t between_processes;
    pthread_barrierattr_init(&between_processes);
    pthread_barrierattr_setpshared(&between_processes, PTHREAD_PROCESS_SHARED);
    pthread_barrier_init(&*finish_, &between_processes, static_cast<unsigned>(members));
    sem_post(&batons_[0]);
  }

  void Play(std::size_t member, Manager& manager, const Shared<RingRecord>& records) const {
    std::unique_ptr<Locker> locker;
    InTurn(member, [&] { locker = manager.Connect(member); });
    for (RingRecord& record : records) {
      InTurn(member, [&] {
        // A last round's victim keeps its age until it has once finished undisturbed.
        locker->Acquire(names_[member]);
        locker->ReleaseAll();
        locker->Acquire(names_[member]);
      });
      WaitForNext(member, *locker, record);
      locker->ReleaseAll();
      if (pthread_barrier_wait(&*finish_) != 0) sem_post(&batons_[0]);
    }
  }

 private:
  [[nodiscard]] std::size_t After(std::size_t member) const { return (member + 1) % names_.size(); }

  void InTurn(std::size_t member, const std::function<void()>& step) const {
    sem_wait(&batons_[member]);
    step();
    sem_post(&batons_[After(member)]);
  }

  void WaitForNext(std::size_t member, Locker& locker, RingRecord& record) const {
    sem_wait(&batons_[member]);
    if (After(member) != 0) {
      sem_post(&batons_[After(member)]);
    } else {
      // Not every peer can say who waits, so leave the others ample time to fall asleep.
      Sleep(0.003 + 0.0002 * static_cast<double>(names_.size()));
      record.closed_ns = NowNs();
    }
    if (locker.Acquire(names_[After(member)]) == Outcome::kGranted) return;
    const std::int64_t now_ns = NowNs();
    if (record.victims++ == 0) record.found_ns = now_ns;
  }

  std::vector<LockName> names_;
  Shared<sem_t> batons_;
  Shared<pthread_barrier_t> finish_;
};

}  // namespace

std::vector<RingResult> RunRings(std::size_t members, std::size_t repeats, Manager& manager) {
  constexpr double kLongestSeconds = 60;
  const Ring ring(members);
  const Shared<RingRecord> records(repeats);
  RunWorkers({members, kLongestSeconds, manager.NeedsThreads()}, [&](const Worker& worker) {
    worker.Start();
    ring.Play(worker.index(), manager, records);
  });
  std::vector<RingResult> results;
  for (const RingRecord& record : records) {
    const auto nanoseconds = static_cast<double>(record.found_ns - record.closed_ns);
    results.push_back({nanoseconds > 0 ? nanoseconds / 1e3 : NAN, 1.0 * record.victims});
  }
  return results;
}

RingResult RunNamedRing(std::size_t members) {
  const Ours space;
  const Connection& connection = space.keeper();
  const auto names = MakeNames(members);  // Each transaction is called after the name it holds.
  Statement begin(connection, "SELECT lock_begin(?)");
  Statement request(connection, "SELECT lock_request(?, ?)");
  for (const LockName& name : names) {
    begin.Run(name.text);
    request.Run(name.text, name.text);
  }
  for (std::size_t member = 0; member + 1 < members; ++member) {
    request.Run(names[member].text, names[member + 1].text);
  }
  const std::int64_t start = NowNs();
  request.Run(names.back().text, names.front().text);
  const double microseconds = SecondsSince(start) * 1e6;
  const std::int64_t victims =
      connection.Integer("SELECT count(*) FROM lock_transactions WHERE state = 'aborted'");
  return {microseconds, static_cast<double>(victims)};
}

}  // namespace lockgraph::bench
