#pragma once

#include <array>
#include <cstdint>
#include <ostream>
#include <string>
#include <vector>

#include "environment.h"

namespace lockgraph::crash {

// What the survivor sets up beforehand, and checks afterwards.
enum class Subject : std::uint8_t { kLocks, kGrowth, kSql, kPrepared, kDining, kRemote };

// A call that goes wrong halfway. Each step is SQL, with any first SELECT left out. The survivor
// has the transactions W and V, and holds `kept`.
struct Scenario {
  const char* name;
  const char* caller_prepares;
  const char* survivor_prepares;
  const char* call;
  // What that gives when nothing goes wrong, to show that the scenario is what it claims. Empty for
  // a call that is no query.
  const char* result;
  Subject subject = Subject::kLocks;
  // A third process is killed in the middle of a change, just before the call.
  bool after_another_death = false;

  [[nodiscard]] std::string CallSql() const {
    return *result == 0 ? call : std::string("SELECT ") + call;
  }
};

inline void PrintTo(const Scenario& scenario, std::ostream* out) { *out << scenario.name; }

inline constexpr std::array kLockScenarios = {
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
    Scenario{"TakePermit", "1", "lock_request_permit('W', 'p', 3)",
             "lock_acquire_permit('p', 3) > 0", "1"},
    Scenario{"ReleasePermit", "lock_acquire_permit('p', 3)",
             "lock_request_permit('W', 'p', 3), lock_request_permit('V', 'p', 3)",
             "lock_release_permit('p')", "1"},
    Scenario{"HandOverPermit", "lock_acquire_permit('p', 2), lock_acquire_permit('p', 2)",
             "lock_request_permit('W', 'p', 2), lock_request_permit('V', 'p', 2)",
             "lock_release_permit('p')", "1"},
    Scenario{"DeadlockOnPermits",
             "lock_begin('C'), lock_request_permit('C', 'p', 2), lock_request_permit('C', 'p', 2)",
             "lock_request('W', 'b'), lock_request_permit('W', 'p', 2)", "lock_request('C', 'b')",
             "aborted"},
    Scenario{
        "StartCrowd",
        "(SELECT count(lock_request(lock_begin(), 'a', 'IS')) FROM json_each('[1,2,3,4,5,6]'))",
        "lock_request('W', 'a', 'IS'), lock_request('V', 'a', 'IS')",
        "lock_acquire('a', 0, 'S') > 0", "1"},
    Scenario{"HandOverInCrowd",
             "(SELECT count(lock_request(lock_begin(), 'a', 'IS'))"
             " FROM json_each('[1,2,3,4,5,6,7,8]')), lock_acquire('a', 0, 'IX')",
             "lock_request('W', 'a', 'IS'), lock_request('V', 'a', 'S')", "lock_release('a')", "1"},
    Scenario{"BeginAndCommit", "1", "1", "lock_commit(lock_begin('C'))", "1"},
    Scenario{"Growth", "1", "1",
             "(SELECT count(lock_acquire(printf('%99d', column1)))"
             " FROM (VALUES (1), (2), (3), (4), (5), (6), (7)))",
             "7", Subject::kGrowth},
};

// The table t is empty.
inline constexpr std::array kSqlScenarios = {
    Scenario{"Enlist", "1; BEGIN", "1", "lock_acquire_xact('a') > 0", "1", Subject::kSql},
    Scenario{"Commit", "1; BEGIN; SELECT lock_acquire_xact('a'); INSERT INTO t VALUES (1), (2)",
             "lock_request('W', 'a')", "COMMIT", "", Subject::kSql},
    Scenario{"RollBackToSavepoint",
             "1; BEGIN; SELECT lock_acquire_xact('b'); SAVEPOINT s; SELECT lock_acquire_xact('a')",
             "lock_request('W', 'a')", "ROLLBACK TO s", "", Subject::kSql},
    Scenario{"QueuedWrite", "lock_queue_writes(1)", "1", "INSERT INTO t VALUES (1), (2)", "",
             Subject::kSql},
};

inline constexpr std::array kPreparedScenarios = {
    Scenario{"Prepare", "lock_begin('C'), lock_request('C', 'a'), lock_request('C', 'b')", "1",
             "lock_prepare('C', 'note')", "1", Subject::kPrepared},
    Scenario{"Resolve",
             "lock_begin('C'), lock_request('C', 'a'), lock_request('C', 'b'), lock_prepare('C')",
             "1", "lock_commit('C')", "1", Subject::kPrepared},
};

// q sits between p and r.
inline constexpr std::array kDiningScenarios = {
    Scenario{"Eat", "1", "1", "dining_request('q')", "eating", Subject::kDining},
    Scenario{"PassForks", "dining_request('q')", "dining_request('p'), dining_request('r')",
             "dining_release('q')", "1", Subject::kDining},
    Scenario{"Seat", "1", "1", "dining_seat('s') + dining_conflict('s', 'p')", "2",
             Subject::kDining},
    Scenario{"Leave", "dining_request('q')", "dining_request('p')", "dining_leave('q')", "1",
             Subject::kDining},
};

// Site B is at another host.
inline constexpr std::array kRemoteScenarios = {
    Scenario{"RemoteAcquire", "1", "1", "lock_acquire('a', -1, 'X', 'B') > 0", "1",
             Subject::kRemote},
    Scenario{"RemoteHandOver", "lock_acquire('a', -1, 'X', 'B')",
             "lock_request('W', 'a', 'X', 'B')", "lock_release('a', 'X', 'B')", "1",
             Subject::kRemote},
    Scenario{"RemoteWait", "lock_begin('C')", "lock_request('W', 'a', 'X', 'B')",
             "lock_request('C', 'a', 'X', 'B')", "waiting", Subject::kRemote},
};

// tests/sql/cluster/test_cluster_deaths.py starts two hosts, and names their databases here.
inline std::string OriginDatabase() { return environment::Variable("LOCKGRAPH_ORIGIN", ""); }
inline std::string HomeDatabase() { return environment::Variable("LOCKGRAPH_HOME", ""); }

inline std::vector<Scenario> AllScenarios() {
  std::vector<Scenario> all;
  const auto add = [&](const auto& some) { all.insert(all.end(), some.begin(), some.end()); };
  add(kLockScenarios);
  add(kSqlScenarios);
  add(kPreparedScenarios);
  add(kDiningScenarios);
  if (!OriginDatabase().empty()) add(kRemoteScenarios);
  return all;
}

}  // namespace lockgraph::crash
