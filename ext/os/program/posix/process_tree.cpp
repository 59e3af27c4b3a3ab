#include "os/program/posix/process_tree.h"

#include <poll.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>

#include "os/clock.h"
#include "os/futex.h"

namespace lockgraph::os {
namespace {

constexpr std::int64_t kLongestSweepPauseNs = 50 * kMillisecondNs;
constexpr std::int64_t kLookEveryNs = 100 * kMillisecondNs;

// Reaps the children that have ended, and says whether any remains.
bool HasChildren() {
  pid_t reaped = 0;
  while ((reaped = waitpid(-1, nullptr, WNOHANG)) > 0) {
  }
  return reaped == 0;
}

bool HasHungUp(int socket) {
  pollfd file = {.fd = socket, .events = POLLHUP};
  return poll(&file, 1, 0) > 0;
}

}  // namespace

std::vector<EnclosingRun> EnclosingRuns() {
  std::vector<EnclosingRun> found;
  for (auto next = FindProcess(getppid()); next && next->pid != next->parent;
       next = FindProcess(next->parent)) {
    if (IsKeeper(*next)) found.push_back({next->parent, TxnOfKeeper(*next)});
  }
  return found;
}

ProcessTree::ProcessTree() {
  siginfo_t any{};
  if (waitid(P_ALL, 0, &any, WEXITED | WNOHANG | WNOWAIT) == 0) {
    for (const Process& each : Members()) spared_.emplace(each.pid, each.started);
    known_.clear();
  }
  AdoptOrphans();
}

void ProcessTree::Look() {
  if (MonotonicNs() >= next_look_ns_) LookNow();
}

void ProcessTree::LookNow() {
  if (kCanAdoptOrphans) return;
  Members();
  next_look_ns_ = DeadlineAfter(kLookEveryNs);
}

std::vector<Process> ProcessTree::Members() {
  std::multimap<pid_t, Process> by_parent;
  std::set<pid_t> known_pids;
  for (Process& each : AllProcesses()) {
    if (spared_.contains({each.pid, each.started})) continue;
    if (known_.contains({each.pid, each.started})) known_pids.insert(each.pid);
    by_parent.emplace(each.parent, std::move(each));
  }
  std::vector<Process> found;
  std::erase_if(by_parent, [&](const auto& entry) {
    const auto& [parent, each] = entry;
    const bool is_root =
        parent == getpid() || (known_pids.contains(each.pid) && !known_pids.contains(parent));
    if (is_root) found.push_back(each);
    return is_root;
  });
  std::map<Identity, bool> known;
  for (std::size_t done = 0; done != found.size(); ++done) {
    const Identity identity = {found[done].pid, found[done].started};
    known[identity] = known_[identity] || IsKeeper(found[done]);
    while (auto child = by_parent.extract(identity.first))
      found.push_back(std::move(child.mapped()));
  }
  known_ = std::move(known);
  return found;
}

bool ProcessTree::HasMembers() {
  const bool has_children = HasChildren();
  if (kCanAdoptOrphans) return has_children && (spared_.empty() || !Members().empty());
  return !std::ranges::all_of(Members(), &Process::is_zombie);
}

void ProcessTree::SignalAll(const std::vector<Process>& members, int number) const {
  for (const Process& each : members) {
    // A nested run's keeper has a lock to keep until its part of the tree is gone. It then ends.
    const bool is_keeper = known_.at({each.pid, each.started});
    if (!is_keeper) kill(each.pid, number);
    // A stopped process would not act on TERM.
    if (number != SIGKILL || is_keeper) kill(each.pid, SIGCONT);
  }
}

void ProcessTree::End(std::int64_t grace_ns, int peer) {
  if (!HasMembers()) return;
  const std::vector<Process> first = Members();
  // Another user's process can be reached only by a signal that its su or sudo lives to pass on.
  const bool needs_relay = std::ranges::any_of(
      first, [](const Process& each) { return kill(each.pid, 0) != 0 && errno == EPERM; });
  if (needs_relay) grace_ns = std::max(grace_ns, kSecondNs / 2);
  if (grace_ns > 0) SignalAll(first, SIGTERM);

  const std::int64_t deadline = DeadlineAfter(grace_ns);
  for (std::int64_t pause_ns = kMillisecondNs; HasMembers();
       pause_ns = std::min(2 * pause_ns, kLongestSweepPauseNs)) {
    // Again and again, for those that were forked after the last look.
    if (MonotonicNs() >= deadline || (!needs_relay && HasHungUp(peer))) {
      SignalAll(Members(), SIGKILL);
    }
    Sleep(pause_ns);
  }
}

}  // namespace lockgraph::os
