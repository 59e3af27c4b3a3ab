#include "run/nesting.h"

#include <chrono>
#include <future>

#include "os/futex.h"
#include "os/program/command.h"

namespace lockgraph::cli {
namespace {

using std::chrono::milliseconds;

constexpr std::string_view kInside = "run:inside:";
constexpr std::int64_t kOutagePauseNs = 50 * os::kMillisecondNs;
constexpr milliseconds kFirstSearchPause{10};
constexpr milliseconds kLongestSearchPause{500};

// ?1 is the waiting run, and ?2 is kInside.
constexpr std::string_view kEdgesOfHost = R"(
  me(txn) AS (SELECT ?1),
  waits AS (SELECT waiter, blocker, mode, kind FROM lock_waits),
  nests(parent, child) AS MATERIALIZED (
    SELECT substr(name, length(?2) + 1), txn FROM lock_table WHERE instr(name, ?2) = 1))";

constexpr std::string_view kEdgesOfCluster = R"(
  me(txn) AS MATERIALIZED (SELECT txn || '@' || host FROM lock_transactions WHERE txn = ?1),
  waits AS (SELECT waiter, blocker, mode, kind FROM lock_cluster_waits),
  nests(parent, child) AS MATERIALIZED (
    SELECT substr(name, length(?2) + 1) || '@' || host, txn FROM lock_cluster_table
    WHERE instr(name, ?2) = 1))";

// The run around this one that it waits for, through no nested run that is younger. A wait for a
// permit counts only where it leads to nobody that is running.
constexpr std::string_view kFindParent = R"(
  all_edges(waiter, blocker, for_permit) AS MATERIALIZED (
    SELECT waiter, blocker, mode LIKE 'permit/%' FROM waits
    WHERE mode NOT LIKE 'permit/%' OR kind = 'hard' UNION ALL
    SELECT parent, child, 0 FROM nests, me WHERE (length(child), child) <= (length(txn), txn)),
  hopeful(txn) AS (
    SELECT blocker FROM all_edges WHERE blocker NOT IN (SELECT waiter FROM all_edges)
    UNION SELECT waiter FROM all_edges, hopeful WHERE blocker = txn),
  edges AS MATERIALIZED (SELECT * FROM all_edges WHERE NOT (for_permit AND waiter IN hopeful)),
  reached(txn) AS (SELECT txn FROM me UNION SELECT blocker FROM edges, reached WHERE waiter = txn)
  SELECT coalesce(min(parent), '') FROM nests WHERE child IN me AND parent IN reached)";

// Going by ancestry and not by the environment, which sudo clears and a daemon keeps for too long.
std::vector<std::string> RunsAround(SqlLocks& locks) {
  std::vector<std::string> txns;
  for (const os::EnclosingRun& run : os::EnclosingRuns()) {
    std::string txn = locks.Value(
        "SELECT coalesce((SELECT txn FROM lock_transactions WHERE pid = ? AND ? IN ('', txn) "
        "ORDER BY length(txn), txn), '')",
        std::int64_t{run.pid}, run.txn);
    // Else it is a run on another database.
    if (!txn.empty()) txns.push_back(std::move(txn));
  }
  return txns;
}

// Empty where the run is on no cycle.
std::string FindAwaitedParent(SqlLocks& locks, const std::string& txn) {
  const auto search = [&](std::string_view edges) {
    return locks.Value(Concat("WITH RECURSIVE ", edges, ",", kFindParent), txn, kInside);
  };
  std::string parent = search(kEdgesOfHost);
  if (!parent.empty() || locks.Value("SELECT count(DISTINCT host) > 1 FROM lock_sites") == "0") {
    return parent;
  }
  // The hosts' reports are not of one instant, so a cycle must show twice.
  parent = search(kEdgesOfCluster);
  return parent.empty() || search(kEdgesOfCluster) == parent ? parent : "";
}

// Runs beside the wait, and interrupts it on finding a cycle.
std::string SearchUntil(const std::future<void>& wait_ended, SqlLocks& searcher, SqlLocks& waiter,
                        const std::string& txn) {
  for (milliseconds pause = kFirstSearchPause;
       wait_ended.wait_for(pause) == std::future_status::timeout;
       pause = std::min(2 * pause, kLongestSearchPause)) {
    try {
      std::string parent = FindAwaitedParent(searcher, txn);
      if (parent.empty()) continue;
      waiter.Interrupt();
      return parent;
    } catch (const Error&) {
      // The wait reports what is wrong with the space, and the next search may succeed.
    }
  }
  return "";
}

// With no deadline, a site that never returns would go unnoticed.
std::string AcquireThroughOutages(SqlLocks& locks, const Grant& wanted, std::string timeout_ms,
                                  std::int64_t deadline_ns) {
  for (;;) {
    try {
      return locks.Value("SELECT lock_acquire(?, ?, ?, ?)", wanted.name, timeout_ms,
                         Word(wanted.mode), wanted.site);
    } catch (const Error& error) {
      const bool outage = error.cause() == Cause::kSiteDown || error.cause() == Cause::kLeaseLost;
      const std::int64_t left_ns = deadline_ns - os::MonotonicNs();
      if (!outage || deadline_ns == os::kForeverNs || left_ns <= 0) throw;
      os::Sleep(std::min(left_ns, kOutagePauseNs));
    }
    timeout_ms =
        Concat(std::max<std::int64_t>(deadline_ns - os::MonotonicNs(), 0) / os::kMillisecondNs);
  }
}

}  // namespace

std::string AcquireForRun(SqlLocks& locks, const Grant& wanted, const std::string& timeout_ms,
                          std::int64_t deadline_ns) {
  const auto acquire = [&] {
    return AcquireThroughOutages(locks, wanted, timeout_ms, deadline_ns);
  };
  const std::vector<std::string> around = RunsAround(locks);
  if (around.empty()) return acquire();

  for (const std::string& txn : around) {
    locks.Value("SELECT lock_acquire(?, -1, 'S')", Concat(kInside, txn));
  }
  SqlLocks searcher(wanted.database);
  std::promise<void> wait_ended;
  std::future<std::string> search =
      std::async(std::launch::async, SearchUntil, wait_ended.get_future(), std::ref(searcher),
                 std::ref(locks), wanted.txn);
  std::string token;
  std::exception_ptr failure;
  try {
    token = acquire();
  } catch (...) {
    failure = std::current_exception();
  }
  wait_ended.set_value();
  searcher.Interrupt();
  if (const std::string parent = search.get(); failure && !parent.empty()) {
    Fail(Cause::kDeadlock, wanted.txn, " cannot get ", Quote(wanted.name), " before ",
         Printable(parent), " ends, and that is the `lockgraph run` whose command started it");
  }
  if (failure) std::rethrow_exception(failure);
  for (const std::string& txn : around) locks.Value("SELECT lock_release(?)", Concat(kInside, txn));
  return token;
}

}  // namespace lockgraph::cli
