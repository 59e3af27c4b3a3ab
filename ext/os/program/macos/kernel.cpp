// Processes as sysctl() shows them. libproc would hide those of other users, as under sudo.

#include <sys/sysctl.h>

#include <cerrno>

#include "os/program/posix/supervision.h"

namespace lockgraph::os {
namespace {

std::vector<Process> Select(std::vector<int> question) {
  question.insert(question.begin(), {CTL_KERN, KERN_PROC});
  const auto length = static_cast<u_int>(question.size());
  std::vector<kinfo_proc> entries;
  std::size_t bytes = 0;
  for (bool fits = false; !fits;) {
    if (sysctl(question.data(), length, nullptr, &bytes, nullptr, 0) != 0) return {};
    entries.resize(bytes / sizeof(kinfo_proc) + 1);
    bytes = entries.size() * sizeof(kinfo_proc);
    fits = sysctl(question.data(), length, entries.data(), &bytes, nullptr, 0) == 0;
    if (!fits && errno != ENOMEM) return {};
  }
  entries.resize(bytes / sizeof(kinfo_proc));

  std::vector<Process> found;
  found.reserve(entries.size());
  for (const auto& [process, family] : entries) {
    const timeval& start = process.p_starttime;
    found.push_back({process.p_pid, family.e_ppid, start.tv_sec * 1'000'000 + start.tv_usec,
                     process.p_comm, process.p_stat == SZOMB});
  }
  return found;
}

}  // namespace

std::optional<Process> FindProcess(pid_t pid) {
  std::vector<Process> found = Select({KERN_PROC_PID, pid});
  if (found.empty()) return std::nullopt;
  return std::move(found.front());
}

std::vector<Process> AllProcesses() { return Select({KERN_PROC_ALL}); }

}  // namespace lockgraph::os
