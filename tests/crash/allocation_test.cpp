// Makes memory run out at one allocation of a call, the extension's or SQLite's. With
// LOCKGRAPH_EXHAUSTIVE=1 that is each one in turn; otherwise they are drawn from LOCKGRAPH_SEED.

#include <gtest/gtest.h>

#include <optional>

#include "crash/shortage.h"
#include "crash/survivor.h"
#include "environment.h"

namespace lockgraph::crash {
namespace {

// Beside the scenarios that change the table, those that allocate most.
constexpr std::array kHungryScenarios = {
    Scenario{"Join", nullptr, "1", "lock_acquire('a') > 0", "1"},
    Scenario{"TimeOut", "1", "1", "lock_try('kept', 1)", "0"},
    Scenario{"Status", "1", "lock_request('W', 'kept')", "lock_status() LIKE '{%kept%}'", "1"},
    Scenario{"Tables", "1", "lock_request('W', 'kept')",
             "(SELECT count(*) FROM lock_waits JOIN lock_table ON txn = waiter)", "1"},
    Scenario{"NoPermit", "lock_acquire_permit('p', 1)", "1", "lock_try_permit('p', 1)", "0"},
    Scenario{"History", "lock_try('kept', 1)", "1",
             "(SELECT kind || (detail ->> '$.waits[0].name') FROM lock_history)", "timeoutkept"},
    Scenario{"Setting", "1", "1", "lock_config('victim', 'youngest')", "youngest"},
};

class Allocation : public testing::TestWithParam<Scenario> {
 protected:
  static std::int64_t CallDuring(Shortage planned) {
    const Scenario& scenario = GetParam();
    Survivor survivor(scenario.subject);
    std::optional<host::Connection> caller(survivor.path());
    if (scenario.caller_prepares != nullptr) {
      caller->Execute(std::string("SELECT lock_self(), ") + scenario.caller_prepares);
    }
    survivor.Prepare(scenario);
    host::Statement call = caller->Prepare(scenario.CallSql());

    shortage = &planned;
    const int status = sqlite3_step(call.get());
    shortage = nullptr;
    if (status != SQLITE_ROW && status != SQLITE_DONE) {
      EXPECT_GT(planned.asked, planned.first_refused);
      const std::string message = sqlite3_errmsg(caller->get());
      EXPECT_TRUE(message.ends_with("out of memory") || message == "SQL logic error") << message;
      EXPECT_EQ(caller->Number("SELECT count(*) FROM lock_table"
                               " WHERE txn = lock_self() AND state = 'waiting'"),
                0);
    } else {
      EXPECT_EQ(host::ResultOf(call, status), scenario.result);
    }
    EXPECT_EQ(survivor.db().Number("SELECT count(*) FROM lock_cycles"), 0);
    const std::int64_t asked = planned.asked;
    call.reset();
    shortage = &planned;
    caller.reset();
    shortage = nullptr;
    survivor.ExpectWholeTable();
    return asked;
  }
};

TEST_P(Allocation, FailureIsAnErrorAndLeavesTheTableWhole) {
  ForEachShortage(CallDuring, environment::IsExhaustive() ? kEveryOne : 6);
}

// Memory runs out in `call`, which is the first that could learn of the kill.
std::int64_t CommitAfterKill(Survivor& survivor, const char* call, Shortage planned) {
  host::Connection caller(survivor.path());
  caller.Execute("BEGIN; SELECT lock_acquire_xact('a'); INSERT INTO t VALUES (1), (2)");
  survivor.db().Text("SELECT lock_kill('" + caller.Text("SELECT lock_self()") + "')");
  host::Statement statement = caller.Prepare(call);
  shortage = &planned;
  sqlite3_step(statement.get());
  statement.reset();
  shortage = nullptr;
  sqlite3_exec(caller.get(), "COMMIT", nullptr, nullptr, nullptr);
  EXPECT_EQ(survivor.db().Number("SELECT count(*) FROM t"), 0);
  return planned.asked;
}

TEST(AbortedTransaction, NeverCommitsWhenMemoryRunsOut) {
  Survivor survivor(Subject::kSql);
  for (const char* call : {"SELECT lock_acquire_xact('b')", "SELECT lock_try('b')", "COMMIT"}) {
    SCOPED_TRACE(call);
    ForEachShortage([&](Shortage planned) { return CommitAfterKill(survivor, call, planned); },
                    kEveryOne);
  }
}

INSTANTIATE_TEST_SUITE_P(Changes, Allocation, testing::ValuesIn(AllScenarios()),
                         testing::PrintToStringParamName());
INSTANTIATE_TEST_SUITE_P(Others, Allocation, testing::ValuesIn(kHungryScenarios),
                         testing::PrintToStringParamName());

}  // namespace
}  // namespace lockgraph::crash
