// Steps a child through one call on the built extension, an instruction at a time, kills it just
// after an instruction that changed the side file, and checks what it left behind.
//
// By default a few such instructions are drawn from LOCKGRAPH_SEED. With LOCKGRAPH_EXHAUSTIVE=1,
// the child dies at each of them in turn.

#include <gtest/gtest.h>
#include <sched.h>

#include <cstdlib>
#include <optional>
#include <random>

#include "crash/survivor.h"
#include "crash/tracee.h"
#include "environment.h"

namespace lockgraph::crash {
namespace {

struct Progress {
  std::int64_t instructions = 0;
  std::int64_t changes = 0;
  bool finished = false;
};

// One life of a space: a survivor, and a child that is ready to make its call.
class Trial : public Survivor {
 public:
  explicit Trial(const Scenario& scenario) : scenario_(scenario) {
    child_.emplace([this] { Live(scenario_.caller_prepares, scenario_.call); });
    db().Text(std::string("SELECT ") + scenario.survivor_prepares);
    if (scenario.after_another_death) KillAnotherMidway();
  }

  Progress KillChildAfter(std::int64_t changes, std::int64_t most_instructions) {
    Progress progress;
    view().HasChanged();
    while (progress.changes < changes && progress.instructions < most_instructions &&
           !progress.finished) {
      progress.finished = !child_->Step();
      ++progress.instructions;
      progress.changes += view().HasChanged() ? 1 : 0;
    }
    child_.reset();
    return progress;
  }

  void ExpectTheScenarioAsItClaims() {
    const table::Header& header = view().header();
    const std::uint32_t pages = header.pages_allocated;
    // Once for the call, and once for the check of its result.
    child_->RunToPause();
    child_->RunToPause();
    EXPECT_TRUE(scenario_.name != std::string("Growth") || header.pages_allocated > pages);
    EXPECT_EQ(header.repairs, scenario_.after_another_death ? 1 : 0);
  }

 private:
  void Live(const std::string& preparation, const std::string& call) {
    host::Connection db(path());
    // The first call opens the space and binds symbols, which is not worth stepping through.
    db.Text("SELECT lock_try('kept')");
    db.Text("SELECT " + preparation);
    const host::Statement statement = db.Prepare("SELECT " + call);
    Tracee::Pause();
    const int status = sqlite3_step(statement.get());
    Tracee::Pause();
    const unsigned char* result = sqlite3_column_text(statement.get(), 0);
    if (status != SQLITE_ROW ||
        reinterpret_cast<const char*>(result) != std::string(scenario_.result)) {
      throw std::runtime_error("the call did not give what the scenario expects");
    }
    Tracee::Pause();
  }

  // It holds `orphan` and dies taking it again, with a latch held and a change to undo.
  void KillAnotherMidway() {
    const Tracee other(
        [this] { Live("lock_acquire('orphan')", "lock_acquire('orphan', 0, 'S')"); });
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

  static Progress KillAfter(std::int64_t changes, std::int64_t most_instructions) {
    SCOPED_TRACE("killed after change " + std::to_string(changes));
    Trial trial(GetParam());
    const Progress progress = trial.KillChildAfter(changes, most_instructions);
    trial.ExpectWholeTable();
    return progress;
  }

 private:
  static inline cpu_set_t all_cores_;
};

TEST_P(SingleStep, DeathLeavesTheTableWhole) {
  Trial(GetParam()).ExpectTheScenarioAsItClaims();
  std::int64_t deaths = 0;
  if (environment::IsExhaustive()) {
    while (!KillAfter(deaths + 1, INT64_MAX).finished && !HasFailure()) ++deaths;
  } else {
    std::mt19937_64 random(environment::Seed());
    std::uniform_int_distribution<std::int64_t> draw(1, 120);
    for (std::int64_t budget = 10'000; budget > 0 && !HasFailure(); ++deaths) {
      budget -= KillAfter(draw(random), budget).instructions;
    }
  }
  std::cout << deaths << " deaths\n";
}

INSTANTIATE_TEST_SUITE_P(Crash, SingleStep, testing::ValuesIn(kScenarios),
                         testing::PrintToStringParamName());
INSTANTIATE_TEST_SUITE_P(Repair, SingleStep,
                         testing::Values(Scenario{"Repair", "1", "1", "lock_acquire('orphan') > 0",
                                                  "1", true}),
                         testing::PrintToStringParamName());

}  // namespace
}  // namespace lockgraph::crash
