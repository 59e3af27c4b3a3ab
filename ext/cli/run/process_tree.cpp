#include "run/process_tree.h"

#include <poll.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <csignal>
#include <filesystem>
#include <fstream>
#include <map>
#include <optional>
#include <sstream>

#include "core/text.h"
#include "os/clock.h"
#include "os/futex.h"

namespace lockgraph::cli {
namespace {

constexpr std::int64_t kLongestSweepPauseNs = 50 * os::kMillisecondNs;

std::string ReadProc(pid_t pid, std::string_view file) {
  std::ostringstream text;
  text << std::ifstream(Concat("/proc/", pid, "/", file)).rdbuf();
  return text.str();
}

bool ProcIsOurs() {
  std::error_code ignored;
  return std::filesystem::read_symlink("/proc/self", ignored) == std::to_string(getpid());
}

std::optional<Process> FindProcess(pid_t pid) {
  // "<pid> (<name>) <state> <parent> ...", where the name may hold anything.
  const std::string stat = ReadProc(pid, "stat");
  const std::size_t open = stat.find('(');
  const std::size_t close = stat.rfind(')');
  if (close == std::string::npos) return std::nullopt;
  Process process = {.pid = pid, .name = stat.substr(open + 1, close - open - 1)};
  char state = 0;
  std::istringstream(stat.substr(close + 1)) >> state >> process.parent;
  return process;
}

// Reaps the children that have ended, and says whether any remains.
bool HasChildren() {
  pid_t reaped = 0;
  while ((reaped = waitpid(-1, nullptr, WNOHANG | __WALL)) > 0) {
  }
  return reaped == 0;
}

bool HasHungUp(int socket) {
  pollfd file = {.fd = socket};
  return poll(&file, 1, 0) > 0;
}

void SignalAll(const std::vector<Process>& processes, int number) {
  for (const Process& process : processes) {
    // A nested run's keeper has a lock to keep until its part of the tree is gone. It then ends.
    if (process.name != kKeeperName) kill(process.pid, number);
    // A stopped process would not act on TERM.
    if (number != SIGKILL || process.name == kKeeperName) kill(process.pid, SIGCONT);
  }
}

}  // namespace

std::vector<Process> Ancestors() {
  std::vector<Process> found;
  if (!ProcIsOurs()) return found;
  for (auto next = FindProcess(getppid()); next; next = FindProcess(next->parent)) {
    found.push_back(*next);
  }
  return found;
}

std::vector<Process> Descendants(std::span<const Process> spared) {
  if (!ProcIsOurs()) return {};
  std::multimap<pid_t, Process> by_parent;
  std::error_code failure;
  for (std::filesystem::directory_iterator entry("/proc", failure), end; entry != end;
       entry.increment(failure)) {
    const auto pid = ParseInteger(entry->path().filename().string());
    const auto process = pid ? FindProcess(static_cast<pid_t>(*pid)) : std::nullopt;
    if (process && std::ranges::count(spared, process->pid, &Process::pid) == 0) {
      by_parent.emplace(process->parent, *process);
    }
  }
  std::vector<Process> found;
  const auto add_children = [&](pid_t parent) {
    while (auto child = by_parent.extract(parent)) found.push_back(std::move(child.mapped()));
  };
  add_children(getpid());
  for (std::size_t done = 0; done != found.size();) add_children(found[done++].pid);
  return found;
}

std::string TitleOf(pid_t pid) {
  const std::string arguments = ReadProc(pid, "cmdline");
  return arguments.substr(0, arguments.find('\0'));
}

void Retitle(std::string_view name, std::string_view title) {
  static std::string kept;
  kept = name;
  prctl(PR_SET_NAME, kept.c_str());
  program_invocation_short_name = kept.data();
  // The kernel reads the arguments from where it put them, which starts with argv[0].
  const std::size_t room = ProcIsOurs() ? ReadProc(getpid(), "cmdline").size() : 0;
  if (room == 0) return;
  std::fill_n(program_invocation_name, room, '\0');
  title.copy(program_invocation_name, room - 1);
}

void EndDescendants(std::int64_t grace_ns, int peer, std::span<const Process> spared) {
  if (!HasChildren()) return;
  const std::vector<Process> first = Descendants(spared);
  // Another user's process can be reached only by a signal that its su or sudo lives to pass on.
  const bool needs_relay = std::ranges::any_of(
      first, [](const Process& each) { return kill(each.pid, 0) != 0 && errno == EPERM; });
  if (needs_relay) grace_ns = std::max(grace_ns, os::kSecondNs / 2);
  if (grace_ns > 0) SignalAll(first, SIGTERM);

  const std::int64_t deadline = os::DeadlineAfter(grace_ns);
  for (std::int64_t pause_ns = os::kMillisecondNs; HasChildren();
       pause_ns = std::min(2 * pause_ns, kLongestSweepPauseNs)) {
    if (!spared.empty() && Descendants(spared).empty()) return;
    // Again and again, for those that were forked after the last look.
    if (os::MonotonicNs() >= deadline || (!needs_relay && HasHungUp(peer))) {
      SignalAll(Descendants(spared), SIGKILL);
    }
    os::Sleep(pause_ns);
  }
}

}  // namespace lockgraph::cli
