#include "crash/killer.h"

#include <gtest/gtest.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <chrono>
#include <csignal>
#include <optional>
#include <random>

#include "environment.h"

namespace lockgraph::crash {
namespace {

class WorkerProcess {
 public:
  WorkerProcess(const Workers& workers, std::size_t seat, std::uint64_t seed)
      : workers_(workers), seat_(seat), pid_(fork()) {
    if (pid_ < 0) throw std::runtime_error("cannot fork");
    if (pid_ != 0) return;
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    try {
      workers.work(seat, seed);
    } catch (const std::exception& error) {
      std::cerr << "in a worker: " << error.what() << '\n';
    }
    _exit(1);
  }
  ~WorkerProcess() {
    int status = 0;
    workers_.before_kill(seat_);
    kill(pid_, SIGKILL);
    waitpid(pid_, &status, 0);
    workers_.after_death(seat_);
    EXPECT_TRUE(WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL) << "a worker failed";
  }
  WorkerProcess(const WorkerProcess&) = delete;
  WorkerProcess& operator=(const WorkerProcess&) = delete;

 private:
  const Workers& workers_;
  std::size_t seat_;
  pid_t pid_;
};

bool AwaitRise(const std::atomic<std::int64_t>& progress) {
  const std::int64_t before = progress;
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(30);
  while (progress == before && std::chrono::steady_clock::now() < deadline) usleep(100);
  return progress != before;
}

}  // namespace

std::int64_t KillAtRandom(const Workers& workers, std::int64_t kills) {
  std::mt19937_64 random(environment::Seed());
  std::array<std::optional<WorkerProcess>, kSeats> seats;
  for (std::size_t seat = 0; seat < kSeats; ++seat) seats.at(seat).emplace(workers, seat, random());
  std::int64_t killed = 0;
  for (; killed < kills && !testing::Test::HasFailure(); ++killed) {
    EXPECT_TRUE(AwaitRise(workers.progress)) << "the workers hang";
    usleep(static_cast<useconds_t>(random() % workers.most_delay_us));
    const std::size_t seat = random() % kSeats;
    seats.at(seat).emplace(workers, seat, random());
  }
  return killed;
}

}  // namespace lockgraph::crash
