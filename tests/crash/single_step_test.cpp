// Steps a child through one call on the built extension, an instruction at a time, kills it just
// after an instruction that changed the side file, and checks what it left behind.
//
// By default a few such instructions are drawn from LOCKGRAPH_SEED. With LOCKGRAPH_EXHAUSTIVE=1,
// the child dies at each of them in turn, and on either side of each system call.

#include <gtest/gtest.h>
#include <sched.h>

#include <cstdlib>
#include <optional>
#include <random>
#include <vector>

#include "crash/survivor.h"
#include "crash/tracee.h"
#include "environment.h"

namespace lockgraph::crash {
namespace {

// The part of a call between two of its stops at system calls. Running to its start is far quicker
// than stepping there.
struct Stretch {
  std::int64_t stops_before = 0;
  std::uint64_t end = 0;
  bool changes_the_file = false;
  // Lowered once a child has been seen to reach the end in fewer.
  std::int64_t most_changes = 120;
};

struct Progress {
  std::int64_t instructions = 0;
  std::int64_t changes = 0;
  bool finished = false;
};

// One life of a space: a survivor, and a child that is ready to make its call.
class Trial : public Survivor {
 public:
  explicit Trial(const Scenario& scenario) : Survivor(scenario.subject), scenario_(scenario) {
    child_.emplace([this] { Live(scenario_.caller_prepares, scenario_.CallSql()); });
    Prepare(scenario);
    if (scenario.after_another_death) KillAnotherMidway();
  }

  Progress KillChildAfter(const Stretch& stretch, std::int64_t changes,
                          std::int64_t most_instructions) {
    Progress progress;
    for (std::int64_t stop = 0; stop < stretch.stops_before && !progress.finished; ++stop) {
      progress.finished = !child_->RunToSystemCall();
    }
    view().HasChanged();
    while (progress.changes < changes && progress.instructions < most_instructions &&
           !progress.finished) {
      progress.finished = !child_->Step() || child_->Position() == stretch.end;
      ++progress.instructions;
      progress.changes += view().HasChanged() ? 1 : 0;
    }
    child_.reset();
    return progress;
  }

  // Also checks that the scenario is what it claims.
  std::vector<Stretch> RunUnharmed() {
    const table::Header& header = view().header();
    const std::uint32_t pages = header.pages_allocated;
    std::vector<Stretch> stretches;
    view().HasChanged();
    for (std::int64_t stops = 0; child_->RunToSystemCall(); ++stops) {
      stretches.push_back({stops, child_->Position(), view().HasChanged()});
    }
    // The child checks the result.
    child_->RunToPause();
    child_.reset();
    EXPECT_TRUE(scenario_.subject != Subject::kGrowth || header.pages_allocated > pages);
    if (scenario_.subject != Subject::kRemote) {
      EXPECT_EQ(header.repairs, scenario_.after_another_death ? 1 : 0);
    }
    ExpectWholeTable();
    return stretches;
  }

 private:
  void Live(const std::string& preparation, const std::string& call) {
    host::Connection db(path());
    // The first call opens the space and binds symbols, which is not worth stepping through.
    db.Text("SELECT lock_try('kept')");
    db.Execute("SELECT " + preparation);
    const host::Statement statement = db.Prepare(call);
    Tracee::Pause();
    const int status = sqlite3_step(statement.get());
    Tracee::Pause();
    if (host::ResultOf(statement, status) != scenario_.result) {
      throw std::runtime_error("the call did not give what the scenario expects");
    }
    Tracee::Pause();
  }

  // It holds `orphan` and dies taking it again, with a latch held and a change to undo.
  void KillAnotherMidway() {
    const Tracee other(
        [this] { Live("lock_acquire('orphan')", "SELECT lock_acquire('orphan', 0, 'S')"); });
    while (view().CountUnfinishedWrites() < 3) ASSERT_TRUE(other.Step());
  }

  const Scenario& scenario_;
  std::optional<Tracee> child_;
};

class SingleStep : public testing::TestWithParam<Scenario> {
 protected:
  // A step is several times quicker when it need not wake another core.
  static void SetUpTestSuite() {
    sched_getaffinity(0, sizeof all_cores_, &all_cores_);
    cpu_set_t here;
    CPU_ZERO(&here);
    CPU_SET(static_cast<std::size_t>(sched_getcpu()), &here);
    sched_setaffinity(0, sizeof here, &here);
  }
  static void TearDownTestSuite() { sched_setaffinity(0, sizeof all_cores_, &all_cores_); }

  static Progress KillAfter(const Stretch& stretch, std::int64_t changes,
                            std::int64_t most_instructions) {
    SCOPED_TRACE(testing::Message()
                 << "killed after stop " << stretch.stops_before << " and change " << changes);
    Trial trial(GetParam());
    const Progress progress = trial.KillChildAfter(stretch, changes, most_instructions);
    trial.ExpectWholeTable();
    return progress;
  }

 private:
  static inline cpu_set_t all_cores_;
};

TEST_P(SingleStep, DeathLeavesTheTableWhole) {
  std::vector<Stretch> stretches = Trial(GetParam()).RunUnharmed();
  std::int64_t deaths = 0;
  if (environment::IsExhaustive()) {
    for (const Stretch& stretch : stretches) {
      bool finished = false;
      for (std::int64_t changes = 0; !finished && !HasFailure(); ++changes, ++deaths) {
        finished = KillAfter(stretch, changes, INT64_MAX).finished || !stretch.changes_the_file;
      }
    }
  } else {
    std::mt19937_64 random(environment::Seed());
    KillAfter(stretches[random() % stretches.size()], 0, 0);
    std::erase_if(stretches, [](const Stretch& each) { return !each.changes_the_file; });
    ASSERT_FALSE(stretches.empty());
    for (std::int64_t budget = 10'000; budget > 0 && !HasFailure(); ++deaths) {
      Stretch& stretch = stretches[random() % stretches.size()];
      std::uniform_int_distribution<std::int64_t> draw(1, stretch.most_changes);
      const Progress progress = KillAfter(stretch, draw(random), budget);
      if (progress.finished) stretch.most_changes = std::max<std::int64_t>(progress.changes, 1);
      budget -= std::max<std::int64_t>(progress.instructions, 1000);
    }
  }
  std::cout << deaths << " deaths\n";
}

INSTANTIATE_TEST_SUITE_P(Crash, SingleStep, testing::ValuesIn(AllScenarios()),
                         testing::PrintToStringParamName());
INSTANTIATE_TEST_SUITE_P(Repair, SingleStep,
                         testing::Values(Scenario{"Repair", "1", "1", "lock_acquire('orphan') > 0",
                                                  "1", Subject::kLocks, true}),
                         testing::PrintToStringParamName());

}  // namespace
}  // namespace lockgraph::crash
