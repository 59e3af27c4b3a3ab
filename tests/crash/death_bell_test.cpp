// The kernel's notice of a death, and that it leaves nothing behind in the host.

#include <gtest/gtest.h>
#include <linux/futex.h>
#include <pthread.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <optional>
#include <thread>

#include "host/connection.h"
#include "host/side_file_view.h"
#include "os/clock.h"
#include "os/death_watch.h"

namespace lockgraph::crash {
namespace {

bool IsArmed() {
  robust_list_head* head = nullptr;
  std::size_t size = 0;
  return syscall(SYS_get_robust_list, 0, &head, &size) == 0 && head->list_op_pending != nullptr;
}

class DeathBell : public testing::Test {
 protected:
  void SetUp() override { db_.emplace(database_.path()).Text("SELECT lock_self()"); }

  host::ScratchDatabase database_;
  std::optional<host::Connection> db_;
};

TEST_F(DeathBell, RingsWhenAUserIsKilled) {
  const host::SideFileView view(database_.side_file());
  bool rang = false;
  // A death before the sleep has begun is missed.
  for (int tries = 0; tries < 30 && !rang; ++tries) {
    const pid_t child = fork();
    ASSERT_GE(child, 0);
    if (child == 0) {
      host::Connection db(database_.path());
      db.Text("SELECT lock_self()");
      raise(SIGKILL);
    }
    rang = os::AwaitDeathBell(view.header().sleepers.bell, os::kSecondNs);
    waitpid(child, nullptr, 0);
  }
  EXPECT_TRUE(rang);
}

TEST_F(DeathBell, IsDisarmedByWhicheverThreadUnmapsTheFile) {
  EXPECT_TRUE(IsArmed());
  std::thread([&] { host::Connection(database_.path()).Text("SELECT lock_self()"); }).join();
  EXPECT_TRUE(IsArmed());
  std::thread([&] { db_.reset(); }).join();
  EXPECT_FALSE(IsArmed());
}

TEST_F(DeathBell, IsDisarmedInAForkedChild) {
  const pid_t child = fork();
  ASSERT_GE(child, 0);
  if (child == 0) _exit(IsArmed() ? 1 : 0);
  int status = -1;
  waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
}

TEST_F(DeathBell, LeavesTheHostsRobustMutexesWorking) {
  pthread_mutexattr_t robust;
  pthread_mutexattr_init(&robust);
  pthread_mutexattr_setrobust(&robust, PTHREAD_MUTEX_ROBUST);
  pthread_mutex_t mutex;
  pthread_mutex_init(&mutex, &robust);
  std::thread([&] {
    pthread_mutex_lock(&mutex);
    host::Connection(database_.path()).Text("SELECT lock_self()");
  }).join();
  EXPECT_EQ(pthread_mutex_lock(&mutex), EOWNERDEAD);
  pthread_mutex_unlock(&mutex);
}

}  // namespace
}  // namespace lockgraph::crash
