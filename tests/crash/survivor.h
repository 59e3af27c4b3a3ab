#pragma once

#include <array>
#include <cstdint>
#include <ostream>
#include <string>

#include "host/connection.h"
#include "host/side_file_view.h"

namespace lockgraph::crash {

// A call that goes wrong halfway. Each step is an SQL expression. The survivor has the transactions
// W and V, and holds `kept`.
struct Scenario {
  const char* name;
  const char* caller_prepares;
  const char* survivor_prepares;
  const char* call;
  // What that gives when nothing goes wrong, to show that the scenario is what it claims.
  const char* result;
  // A third process is killed in the middle of a change, just before the call.
  bool after_another_death = false;
};

inline void PrintTo(const Scenario& scenario, std::ostream* out) { *out << scenario.name; }

inline constexpr std::array kScenarios = {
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
    Scenario{"HandOverPermit", "lock_acquire_permit('p', 2), lock_acquire_permit('p', 2)",
             "lock_request_permit('W', 'p', 2), lock_request_permit('V', 'p', 2)",
             "lock_release_permit('p')", "1"},
    Scenario{"DeadlockOnPermits",
             "lock_begin('C'), lock_request_permit('C', 'p', 2), lock_request_permit('C', 'p', 2)",
             "lock_request('W', 'b'), lock_request_permit('W', 'p', 2)", "lock_request('C', 'b')",
             "aborted"},
    Scenario{"BeginAndCommit", "1", "1", "lock_commit(lock_begin('C'))", "1"},
    Scenario{
        "Growth", "1", "1",
        "(SELECT count(lock_acquire(column1)) FROM (VALUES (1), (2), (3), (4), (5), (6), (7)))",
        "7"},
};

// A new space, and the connection that must come through a scenario unharmed.
class Survivor {
 public:
  Survivor();

  [[nodiscard]] std::string path() const { return database_.path(); }
  host::Connection& db() { return db_; }
  host::SideFileView& view() { return view_; }

  // Call once every other connection has ended.
  void ExpectWholeTable();

 private:
  void ExpectNoLeak();

  host::ScratchDatabase database_;
  host::Connection db_{database_.path()};
  std::int64_t kept_token_ = db_.Number("SELECT lock_acquire('kept')");
  host::SideFileView view_{database_.side_file()};
};

// Makes and resolves a deadlock, whose entry in the history always takes the same room.
void MakeDeadlock(host::Connection& db);

}  // namespace lockgraph::crash
