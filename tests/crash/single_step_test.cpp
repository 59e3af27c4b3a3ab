// Steps a child through one call on the built extension, an instruction at a time, kills it just
// after an instruction that changed the side file, and checks what it left behind.
//
// By default a few such instructions are drawn from LOCKGRAPH_SEED. With LOCKGRAPH_EXHAUSTIVE=1,
// the child dies at each of them in turn.

#include <gtest/gtest.h>
#include <sched.h>
#include <sys/syscall.h>

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <limits>
#include <optional>
#include <random>

#include "crash/connection.h"
#include "crash/side_file_view.h"
#include "crash/tracee.h"

// The kernel's own user-space clock starts over when a timer tick interrupts it, so a process that
// is being stepped might never get through. The extension finds this one first.
extern "C" [[gnu::visibility("default")]] int clock_gettime(clockid_t clock_id,
                                                            timespec* tp) noexcept {
  return static_cast<int>(syscall(SYS_clock_gettime, clock_id, tp));
}

namespace lockgraph::crash {
namespace {

// Each step is an SQL expression. The survivor has the transactions W and V, and holds `kept`.
struct Scenario {
  const char* name;
  const char* child_prepares;
  const char* survivor_prepares;
  const char* child_dies_in;
  // What that gives when nothing goes wrong, to show that the scenario is what it claims.
  const char* result;
  // A third process is killed in the middle of a change, just before the child's call.
  bool after_another_death = false;
};

constexpr std::array kScenarios = {
    Scenario{"Acquire", "1", "1", "lock_acquire('a') > 0", "1"},
    Scenario{"Release", "lock_acquire('a')", "1", "lock_release('a')", "1"},
    Scenario{"Wait", "lock_begin('C')", "lock_request('W', 'kept')", "lock_request('C', 'kept')",
             "waiting"},
    Scenario{"HandOver", "lock_acquire('a')",
             "lock_request('W', 'a', 'S'), lock_request('V', 'a', 'S')", "lock_release('a')", "1"},
    Scenario{"Deadlock", "lock_begin('C'), lock_request('C', 'a')",
             "lock_request('W', 'b'), lock_request('W', 'a')", "lock_request('C', 'b')", "aborted"},
    Scenario{"Reorder", "lock_begin('C'), lock_request('C', 'a', 'S')",
             "lock_request('W', 'b'), lock_request('V', 'a'), lock_request('W', 'a', 'S')",
             "lock_request('C', 'b') || lock_wait('W', 0)", "waitinggranted"},
    Scenario{
        "Growth", "1", "1",
        "(SELECT count(lock_acquire(column1)) FROM (VALUES (1), (2), (3), (4), (5), (6), (7)))",
        "7"},
    Scenario{"Repair", "1", "1", "lock_acquire('orphan') > 0", "1", true},
};

struct Progress {
  std::int64_t instructions = 0;
  std::int64_t changes = 0;
  bool finished = false;
};

// One life of a space: a survivor, and a child that is ready to make its call.
class Trial {
 public:
  explicit Trial(const Scenario& scenario) : scenario_(scenario) {
    std::ofstream(path_).close();
    survivor_.emplace(path_);
    kept_token_ = survivor_->Number("SELECT lock_acquire('kept')");
    view_.emplace(path_ + "-locks");
    idle_records_ = view_->CountRecords();
    survivor_->Text("SELECT lock_begin('W'), lock_begin('V')");
    child_.emplace([this] { Live(scenario_.child_prepares, scenario_.child_dies_in); });
    survivor_->Text(std::string("SELECT ") + scenario.survivor_prepares);
    if (scenario.after_another_death) KillAnotherMidway();
  }
  ~Trial() { std::filesystem::remove_all(folder_); }
  Trial(const Trial&) = delete;
  Trial& operator=(const Trial&) = delete;

  Progress KillChildAfter(std::int64_t changes) {
    Progress progress;
    view_->HasChanged();
    while (progress.changes < changes && !progress.finished) {
      progress.finished = !child_->Step();
      ++progress.instructions;
      progress.changes += view_->HasChanged() ? 1 : 0;
    }
    if (progress.finished) child_->RunToPause();
    child_.reset();
    return progress;
  }

  void ExpectWholeTable() {
    Connection& db = *survivor_;
    EXPECT_EQ(db.Number("SELECT lock_acquire('kept', 0)"), kept_token_);
    EXPECT_EQ(db.Number("SELECT lock_release('kept') + lock_release('kept')"), 2);
    EXPECT_EQ(db.Text("SELECT lock_wait('W', 10000)"), "granted");
    EXPECT_EQ(db.Number(R"(SELECT count(*) FROM lock_table AS one JOIN lock_table AS other
                           USING (name, state) WHERE state = 'granted' AND one.txn <> other.txn
                           AND one.mode = 'X')"),
              0);
    const std::int64_t last_token = db.Number(
        "SELECT total(token) FROM lock_table"
        " WHERE name = 'a' AND txn = 'W'");
    db.Text("SELECT lock_commit('W')");
    EXPECT_EQ(db.Text("SELECT lock_wait('V', 10000)"), "granted");
    db.Text("SELECT lock_commit('V')");
    EXPECT_EQ(db.Text("SELECT group_concat(name || ' ' || txn) FROM lock_table"), "");
    EXPECT_EQ(db.Text("SELECT group_concat(txn) FROM lock_transactions WHERE txn <> lock_self()"),
              "");
    EXPECT_GT(db.Number("SELECT lock_try('a')"), last_token);
    EXPECT_EQ(db.Number(R"(SELECT count(lock_acquire(value, 0))
                           FROM json_each('["b", "orphan", "kept", 1, 2, 3, 4, 5, 6, 7]'))"),
              10);
    EXPECT_EQ(db.Number("SELECT lock_release_all()"), 11);
    ExpectNoLeak();
  }

  [[nodiscard]] std::uint32_t PagesAllocated() const { return view_->header().pages_allocated; }
  [[nodiscard]] std::int64_t Repairs() const { return view_->header().repairs; }

 private:
  static std::string MakeFolder() {
    std::string pattern = testing::TempDir() + "lockgraph-XXXXXX";
    if (mkdtemp(pattern.data()) == nullptr) throw std::runtime_error("cannot make " + pattern);
    return pattern;
  }

  void Live(const std::string& preparation, const std::string& call) {
    Connection db(path_);
    // The first call opens the space and binds symbols, which is not worth stepping through.
    db.Text("SELECT lock_try('kept')");
    db.Text("SELECT " + preparation);
    const Statement statement = db.Prepare("SELECT " + call);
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
    while (view_->CountUnfinishedWrites() < 3) ASSERT_TRUE(other.Step());
  }

  void MakeDeadlock() {
    EXPECT_EQ(survivor_->Text(R"(SELECT lock_begin('W') || lock_begin('C') || lock_request('W', 'b')
        || lock_request('C', 'a') || lock_request('W', 'a') || lock_request('C', 'b'))"),
              "WCgrantedgrantedwaitingaborted");
    survivor_->Text("SELECT lock_commit('W'), lock_rollback('C')");
  }

  // Only the history of deadlocks may have grown, and each entry here takes the same room.
  void ExpectNoLeak() {
    MakeDeadlock();
    const std::int64_t records = view_->CountRecords();
    const std::int64_t entries = survivor_->Number("SELECT count(*) FROM lock_deadlocks");
    MakeDeadlock();
    EXPECT_EQ(records - entries * (view_->CountRecords() - records), idle_records_);
  }

  const Scenario& scenario_;
  std::string folder_ = MakeFolder();
  std::string path_ = folder_ + "/test.db";
  std::optional<Connection> survivor_;
  std::optional<SideFileView> view_;
  std::optional<Tracee> child_;
  std::int64_t kept_token_ = 0;
  std::int64_t idle_records_ = 0;
};

class SingleStep : public testing::TestWithParam<Scenario> {
 protected:
  // A step is several times quicker when it need not wake another core.
  static void SetUpTestSuite() {
    cpu_set_t here;
    CPU_ZERO(&here);
    CPU_SET(static_cast<std::size_t>(sched_getcpu()), &here);
    sched_setaffinity(0, sizeof here, &here);
  }

  static Progress KillAfter(std::int64_t changes) {
    SCOPED_TRACE("killed after change " + std::to_string(changes));
    Trial trial(GetParam());
    const std::uint32_t pages = trial.PagesAllocated();
    const Progress progress = trial.KillChildAfter(changes);
    if (progress.finished) {
      EXPECT_TRUE(GetParam().name != std::string("Growth") || trial.PagesAllocated() > pages);
      EXPECT_EQ(trial.Repairs(), GetParam().after_another_death ? 1 : 0);
    }
    trial.ExpectWholeTable();
    return progress;
  }
};

TEST_P(SingleStep, DeathLeavesTheTableWhole) {
  const Progress whole = KillAfter(std::numeric_limits<std::int64_t>::max());
  ASSERT_GT(whole.changes, 0);
  std::int64_t deaths = 0;
  if (std::getenv("LOCKGRAPH_EXHAUSTIVE") != nullptr) {
    while (!KillAfter(deaths + 1).finished && !HasFailure()) ++deaths;
  } else {
    constexpr std::int64_t kInstructionBudget = 15'000;
    const char* seed_text = std::getenv("LOCKGRAPH_SEED");
    const std::uint64_t seed = seed_text == nullptr ? 1 : std::stoull(seed_text);
    std::cout << "seed " << seed << '\n';
    std::mt19937_64 random(seed);
    std::uniform_int_distribution<std::int64_t> draw(1, whole.changes);
    for (std::int64_t spent = 0; spent < kInstructionBudget && !HasFailure(); ++deaths) {
      spent += KillAfter(draw(random)).instructions;
    }
  }
  std::cout << whole.instructions << " instructions, " << whole.changes << " changes, " << deaths
            << " deaths\n";
}

INSTANTIATE_TEST_SUITE_P(Crash, SingleStep, testing::ValuesIn(kScenarios),
                         [](const auto& scenario) { return scenario.param.name; });

}  // namespace
}  // namespace lockgraph::crash
