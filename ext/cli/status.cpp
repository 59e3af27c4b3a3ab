#include <unordered_set>

#include "blocking_tree.h"
#include "cluster_view.h"
#include "deadlock/history.h"
#include "dining/dining.h"
#include "lock/graph_latch.h"
#include "locks.h"
#include "os/futex.h"
#include "os/program/terminal.h"
#include "philosophers.h"
#include "space/snapshot.h"
#include "subcommand.h"

namespace lockgraph::cli {
namespace {

constexpr std::size_t kHoldersShown = 10;
constexpr std::size_t kLocksShown = 3;
// Beyond this a holder's locks are only counted, as copying them would hold it up.
constexpr std::uint32_t kMostLocksCopied = 10'000;
constexpr std::size_t kDeadlocksShown = 5;
constexpr std::size_t kDeadlockStepsShown = 4;

struct StatusOptions {
  bool watch = false;
  bool cluster = false;
  std::int64_t interval_ms = 1000;
  std::optional<std::string> tables;
};

std::string Count(std::size_t count, std::string_view noun) {
  return Concat(count, " ", noun, count == 1 ? "" : "s");
}

// Gives a snapshot with one transaction's locks.
using LocksOf = std::function<space::Snapshot(const space::TxnRow&)>;

std::string DescribeLocksOf(const LocksOf& locks_of, const space::TxnRow& txn) {
  if (txn.key.locks > kMostLocksCopied) return Count(txn.key.locks, "lock");
  space::Snapshot own = locks_of(txn);
  std::erase_if(own.locks, [](const space::LockRow& lock) { return lock.position != 0; });
  std::string text;
  for (std::size_t index = 0; index < std::min(own.locks.size(), kLocksShown); ++index) {
    const space::LockRow& lock = own.locks[index];
    text += Concat(index > 0 ? ", " : "", DescribeName(lock.name, own.site_names.at(lock.site)),
                   " in ", Word(lock.mode));
  }
  if (own.locks.size() > kLocksShown)
    text += Concat(" and ", own.locks.size() - kLocksShown, " more");
  return text.empty() ? Count(txn.key.locks, "lock") : text;
}

std::string OtherHolders(const LocksOf& locks_of, const space::Snapshot& snapshot,
                         const std::unordered_set<TxnId>& drawn) {
  std::string text;
  std::vector<const space::TxnRow*> holders;
  for (const space::TxnRow& txn : snapshot.txns) {
    if (txn.key.locks == 0 || drawn.contains(txn.id)) continue;
    if (txn.awaits_outsider) {
      text += Concat("\n", DescribeTxn(txn), "\n└─ is first in line, with ",
                     DescribeLocksOf(locks_of, txn), "\n");
    } else {
      holders.push_back(&txn);
    }
  }
  if (holders.empty()) return text;
  // Nobody queues behind a transaction in doubt, yet it is the one that needs a person.
  std::stable_partition(holders.begin(), holders.end(),
                        [](const auto* txn) { return txn->state == "in-doubt"; });
  text += "\nHolders that nobody waits for:\n";
  for (std::size_t index = 0; index < std::min(holders.size(), kHoldersShown); ++index) {
    text += Concat("  ", DescribeTxn(*holders[index]), "  holds ",
                   DescribeLocksOf(locks_of, *holders[index]), "\n");
  }
  if (holders.size() <= kHoldersShown) return text;
  return Concat(text, "  and ", holders.size() - kHoldersShown, " more, which --json lists\n");
}

std::string RecentDeadlocks(Session& session, std::int64_t now_us) {
  auto deadlocks = UnderGraphLatch(
      session, [&](const GraphLatched& latched) { return deadlock::ReadDeadlocks(latched); });
  if (deadlocks.empty()) return "";
  std::ranges::reverse(deadlocks);
  deadlocks.resize(std::min(deadlocks.size(), kDeadlocksShown));
  std::string text = "\nRecent deadlocks, which `lockgraph graph DATABASE --deadlock ID` draws:\n";
  for (const deadlock::Deadlock& each : deadlocks) {
    text += Concat("  ID ", each.id, ", ", DescribeDuration(now_us - each.at_us),
                   " ago: ", Word(each.method), " aborted ", Printable(each.victim),
                   each.phantom == true ? ", for a cycle that no longer stood\n" : "\n");
    const std::vector<deadlock::PathStep> path = each.path.Steps();
    for (std::size_t index = 0; index < std::min(path.size(), kDeadlockStepsShown); ++index) {
      const deadlock::PathStep& step = path[index];
      text += Concat("    ", Printable(step.waiter), " waited for ", Printable(step.blocker),
                     " on ", DescribeName(step.name, step.site), "\n");
    }
    if (path.size() > kDeadlockStepsShown) {
      text += Concat("    and ", path.size() - kDeadlockStepsShown, " more\n");
    }
  }
  return text;
}

std::string Headline(const std::string& database, const space::Snapshot& snapshot,
                     std::size_t waiting_elsewhere) {
  std::size_t held = 0;
  std::size_t waiting = waiting_elsewhere;
  for (const space::TxnRow& txn : snapshot.txns) {
    const std::size_t turns_awaited = txn.awaits_outsider && txn.key.locks > 0 ? 1 : 0;
    held += txn.key.locks - turns_awaited;
    waiting += turns_awaited;
  }
  for (const Queue& queue : snapshot.queues) waiting += queue.waiters.size();
  return Concat(Printable(database), ": ", Count(held, "lock"), " held, ",
                Count(waiting, "request"), " waiting\n");
}

std::string ClusterStatusText(Session& session, const std::string& database) {
  const std::int64_t now_us = os::WallUs();
  const ClusterView view = ViewCluster(session, now_us);
  const Trees trees = BlockingTrees(view.snapshot, now_us);
  const auto locks_of = [&](const space::TxnRow& txn) {
    space::Snapshot own = {.site_names = view.snapshot.site_names};
    std::ranges::copy_if(view.snapshot.locks, std::back_inserter(own.locks),
                         [&](const space::LockRow& lock) { return lock.txn == txn.id; });
    return own;
  };
  return Concat(Headline(database, view.snapshot, 0), view.hosts, trees.text,
                OtherHolders(locks_of, view.snapshot, trees.txns));
}

std::string StatusText(Session& session, const std::string& database) {
  const space::Snapshot snapshot =
      space::TakeSnapshot(session, space::kQueuesPart | space::kTxnsPart);
  const std::vector<space::RemoteWait> elsewhere = space::ReadRemoteWaits(session);
  const std::int64_t now_us = os::WallUs();
  const Trees trees = BlockingTrees(snapshot, now_us);
  const auto locks_of = [&](const space::TxnRow& txn) {
    return space::TakeSnapshot(session, space::kLocksPart, {.txn = txn.name});
  };
  return Concat(Headline(database, snapshot, elsewhere.size()), trees.text,
                DescribeRemoteWaits(elsewhere, snapshot, now_us),
                OtherHolders(locks_of, snapshot, trees.txns),
                DescribePhilosophers(dining::ReadDining(session, std::nullopt, true)),
                RecentDeadlocks(session, now_us));
}

// In a terminal it replaces the screen, with long lines and the end cut so that the top stays.
std::string AsFrame(std::string text) {
  const std::optional<int> rows = os::TerminalRows();
  if (!rows) return text + "\n";
  int lines = 0;
  const auto end =
      std::ranges::find_if(text, [&](char letter) { return letter == '\n' && ++lines == *rows; });
  text.erase(end, text.end());
  return Concat("\x1b[H\x1b[J\x1b[?7l", text, "\x1b[?7h");
}

int Show(const StatusOptions& options, const std::function<std::string()>& read) {
  for (Print(read()); options.watch; Print(read())) {
    os::Sleep(options.interval_ms * os::kMillisecondNs);
  }
  return kExitDone;
}

}  // namespace

Handler DeclareStatus(CLI::App& parser) {
  const auto options = std::make_shared<StatusOptions>();
  CLI::Option* watch = parser.add_flag("--watch", options->watch, "Show it again until stopped");
  parser.add_option("--interval-ms", options->interval_ms, "How often (default: 1000)")
      ->check(CLI::Range(1, 86'400'000))
      ->needs(watch);
  CLI::Option* cluster = parser.add_flag("--cluster", options->cluster, "Show every host");
  parser.add_option("--tables", options->tables, "Print only these, such as lock_waits, as JSON")
      ->excludes(cluster);
  return [options](const Invocation& invocation) {
    if (invocation.json || options->tables) {
      SqlLocks locks(invocation.database);
      const std::string tables = options->tables.value_or(
          options->cluster ? "lock_hosts, lock_sites, lock_cluster_transactions, "
                             "lock_cluster_table, lock_cluster_waits"
                           : "lock_transactions, lock_table, lock_waits, lock_cycles, "
                             "lock_deadlocks, lock_sites, "
                             "dining_philosophers, dining_forks");
      return Show(*options, [&] { return locks.Value("SELECT lock_status(?)", tables) + "\n"; });
    }
    const auto session = OpenSession(invocation.database);
    return Show(*options, [&] {
      session->file().CheckIntact();
      const std::string text =
          (options->cluster ? ClusterStatusText : StatusText)(*session, invocation.database);
      return options->watch ? AsFrame(text) : text;
    });
  };
}

}  // namespace lockgraph::cli
