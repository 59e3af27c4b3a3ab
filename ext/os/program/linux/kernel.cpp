// Processes as /proc shows them.

#include <unistd.h>

#include <filesystem>
#include <sstream>

#include "core/text.h"
#include "os/program/linux/proc.h"
#include "os/program/posix/supervision.h"

namespace lockgraph::os {
namespace {

std::optional<Process> ReadStat(pid_t pid) {
  // "<pid> (<name>) <state> <parent> ...", where the name may hold anything.
  constexpr int kFieldsBeforeStart = 17;
  const std::string stat = ReadProc(pid, "stat");
  const std::size_t open = stat.find('(');
  const std::size_t close = stat.rfind(')');
  if (close == std::string::npos) return std::nullopt;
  Process process = {.pid = pid, .name = stat.substr(open + 1, close - open - 1)};
  std::istringstream fields(stat.substr(close + 1));
  std::string field;
  fields >> field >> process.parent;
  process.is_zombie = field == "Z";
  for (int skipped = 0; skipped < kFieldsBeforeStart; ++skipped) fields >> field;
  fields >> process.started;
  return process;
}

}  // namespace

std::optional<Process> FindProcess(pid_t pid) {
  return ProcIsOurs() ? ReadStat(pid) : std::nullopt;
}

std::vector<Process> AllProcesses() {
  std::vector<Process> found;
  if (!ProcIsOurs()) return found;
  std::error_code failure;
  for (std::filesystem::directory_iterator entry("/proc", failure), end; entry != end;
       entry.increment(failure)) {
    const auto pid = ParseInteger(entry->path().filename().string());
    if (auto process = pid ? ReadStat(static_cast<pid_t>(*pid)) : std::nullopt) {
      found.push_back(std::move(*process));
    }
  }
  return found;
}

}  // namespace lockgraph::os
