// Makes memory run out at one allocation of a call, the extension's or SQLite's. With
// LOCKGRAPH_EXHAUSTIVE=1 that is each one in turn; otherwise they are drawn from LOCKGRAPH_SEED.

#include <gtest/gtest.h>

#include <cstdlib>
#include <limits>
#include <new>
#include <optional>

#include "crash/survivor.h"
#include "environment.h"

namespace {

struct Shortage {
  std::int64_t first_refused = std::numeric_limits<std::int64_t>::max();
  // Whether all later allocations fail too.
  bool lasts = false;
  std::int64_t asked = 0;
};
Shortage* shortage = nullptr;
sqlite3_mem_methods sqlite_memory;

bool Refuses() {
  if (shortage == nullptr) return false;
  const std::int64_t number = shortage->asked++;
  return shortage->lasts ? number >= shortage->first_refused : number == shortage->first_refused;
}

}  // namespace

// Not inlined, or the compiler takes free() for a mismatch with new.
[[gnu::noinline]] void* operator new(std::size_t size) {
  void* memory = Refuses() ? nullptr : std::malloc(size);
  if (memory == nullptr) throw std::bad_alloc();
  return memory;
}
void* operator new(std::size_t size, const std::nothrow_t& /*tag*/) noexcept {
  return Refuses() ? nullptr : std::malloc(size);
}
[[gnu::noinline]] void operator delete(void* memory) noexcept { std::free(memory); }
[[gnu::noinline]] void operator delete(void* memory, std::size_t /*size*/) noexcept {
  std::free(memory);
}

namespace lockgraph::crash {
namespace {

// Beside the scenarios that change the table, those that allocate most.
constexpr std::array kHungryScenarios = {
    Scenario{"Join", nullptr, "1", "lock_acquire('a') > 0", "1"},
    Scenario{"TimeOut", "1", "1", "lock_try('kept', 1)", "0"},
    Scenario{"Status", "1", "lock_request('W', 'kept')", "lock_status() LIKE '{%kept%}'", "1"},
    Scenario{"Tables", "1", "lock_request('W', 'kept')",
             "(SELECT count(*) FROM lock_waits JOIN lock_table ON txn = waiter)", "1"},
    Scenario{"Setting", "1", "1", "lock_config('victim', 'youngest')", "youngest"},
};

class Allocation : public testing::TestWithParam<Scenario> {
 protected:
  static void SetUpTestSuite() {
    if (sqlite_memory.xMalloc != nullptr) return;
    sqlite3_shutdown();
    sqlite3_config(SQLITE_CONFIG_GETMALLOC, &sqlite_memory);
    sqlite3_mem_methods failing = sqlite_memory;
    failing.xMalloc = [](int size) { return Refuses() ? nullptr : sqlite_memory.xMalloc(size); };
    failing.xRealloc = [](void* old, int size) {
      return Refuses() ? nullptr : sqlite_memory.xRealloc(old, size);
    };
    ASSERT_EQ(sqlite3_config(SQLITE_CONFIG_MALLOC, &failing), SQLITE_OK);
  }

  // Returns how many allocations the call asked for.
  static std::int64_t CallDuring(Shortage planned) {
    SCOPED_TRACE("allocation " + std::to_string(planned.first_refused) +
                 (planned.lasts ? " and all after it" : " alone"));
    const Scenario& scenario = GetParam();
    Survivor survivor;
    std::optional<host::Connection> caller(survivor.path());
    if (scenario.caller_prepares != nullptr) {
      caller->Text(std::string("SELECT lock_self(), ") + scenario.caller_prepares);
    }
    survivor.db().Text(std::string("SELECT ") + scenario.survivor_prepares);
    host::Statement call = caller->Prepare(std::string("SELECT ") + scenario.call);

    shortage = &planned;
    const int status = sqlite3_step(call.get());
    shortage = nullptr;
    if (status != SQLITE_ROW) {
      EXPECT_GT(planned.asked, planned.first_refused);
      const std::string message = sqlite3_errmsg(caller->get());
      EXPECT_TRUE(message.ends_with("out of memory") || message == "SQL logic error") << message;
      EXPECT_EQ(caller->Number("SELECT count(*) FROM lock_table"
                               " WHERE txn = lock_self() AND state = 'waiting'"),
                0);
    } else {
      EXPECT_STREQ(reinterpret_cast<const char*>(sqlite3_column_text(call.get(), 0)),
                   scenario.result);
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
  const std::int64_t allocations = CallDuring({});
  const std::int64_t stride = environment::IsExhaustive() ? 1 : allocations / 6 + 1;
  for (auto first = static_cast<std::int64_t>(environment::Seed()) % stride;
       first <= allocations && !HasFailure(); first += stride) {
    CallDuring({.first_refused = first});
    CallDuring({.first_refused = first, .lasts = true});
  }
}

INSTANTIATE_TEST_SUITE_P(Changes, Allocation, testing::ValuesIn(kScenarios),
                         testing::PrintToStringParamName());
INSTANTIATE_TEST_SUITE_P(Others, Allocation, testing::ValuesIn(kHungryScenarios),
                         testing::PrintToStringParamName());

}  // namespace
}  // namespace lockgraph::crash
