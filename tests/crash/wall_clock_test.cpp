#include <gtest/gtest.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <chrono>
#include <ctime>

#include "host/connection.h"

namespace {

// While it is not 0, each reading of the time of day is this much later than the last.
std::time_t wall_jump_s = 0;
std::time_t wall_offset_s = 0;

}  // namespace

// The extension finds this one first. The single-step tests need it too: the kernel's user-space
// clock starts over when a timer tick interrupts it, so a stepped process might never get through.
extern "C" [[gnu::visibility("default")]] int clock_gettime(clockid_t clock_id,
                                                            timespec* tp) noexcept {
  const auto status = static_cast<int>(syscall(SYS_clock_gettime, clock_id, tp));
  if (wall_jump_s != 0 && (clock_id == CLOCK_REALTIME || clock_id == CLOCK_REALTIME_COARSE)) {
    tp->tv_sec += wall_offset_s += wall_jump_s;
  }
  return status;
}

namespace lockgraph::crash {
namespace {

class WallClock : public testing::TestWithParam<std::time_t> {
 protected:
  void SetUp() override { wall_jump_s = GetParam(); }
  void TearDown() override { wall_jump_s = wall_offset_s = 0; }
};

TEST_P(WallClock, JumpsChangeNoTimeoutLeaseTokenOrAge) {
  host::Connection db(":memory:");
  db.Text("SELECT lock_begin('long', 0, 3600000), lock_request('long', 'a')");
  db.Text("SELECT lock_begin('short', 0, 100), lock_request('short', 'b')");
  const std::int64_t first_token = db.Number("SELECT lock_acquire('c')");
  // The clock did jump under the extension.
  EXPECT_GT(db.Number("SELECT abs(unixepoch(since) - unixepoch()) FROM lock_table"
                      " WHERE name = 'c'"),
            3600);

  const auto start = std::chrono::steady_clock::now();
  EXPECT_EQ(db.Number("SELECT lock_try('a', 30)"), 0);
  EXPECT_GE(std::chrono::steady_clock::now() - start, std::chrono::milliseconds(30));
  EXPECT_GT(db.Number("SELECT lock_try('b', 20000)"), 0);
  EXPECT_GT(db.Number("SELECT lock_release('c') * lock_acquire('c')"), first_token);

  db.Text("SELECT lock_begin('young'), lock_request('young', 'd'), lock_request('young', 'a')");
  EXPECT_EQ(db.Text("SELECT lock_request('long', 'd') || lock_wait('young', 0)"), "grantedaborted");
}

INSTANTIATE_TEST_SUITE_P(ByADay, WallClock, testing::Values(86'400, -86'400));

}  // namespace
}  // namespace lockgraph::crash
