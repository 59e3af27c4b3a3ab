// Processes as libproc shows them.

#include <libproc.h>
#include <sys/proc.h>

#include <algorithm>

#include "os/program/posix/supervision.h"

namespace lockgraph::os {

std::optional<Process> FindProcess(pid_t pid) {
  proc_bsdinfo info{};
  if (proc_pidinfo(pid, PROC_PIDTBSDINFO, 0, &info, sizeof info) != sizeof info) {
    return std::nullopt;
  }
  return Process{
      pid, static_cast<pid_t>(info.pbi_ppid),
      static_cast<std::int64_t>(info.pbi_start_tvsec * 1'000'000 + info.pbi_start_tvusec),
      info.pbi_comm, info.pbi_status == SZOMB};
}

std::vector<Process> AllProcesses() {
  // With room for those that start meanwhile.
  std::vector<pid_t> pids(2 * static_cast<std::size_t>(std::max(proc_listallpids(nullptr, 0), 1)));
  const int count = proc_listallpids(pids.data(), static_cast<int>(pids.size() * sizeof(pid_t)));
  pids.resize(static_cast<std::size_t>(std::max(count, 0)));
  std::vector<Process> found;
  for (const pid_t pid : pids) {
    if (auto process = FindProcess(pid)) found.push_back(std::move(*process));
  }
  return found;
}

}  // namespace lockgraph::os
