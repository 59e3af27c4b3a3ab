#pragma once

// A process's relatives, as /proc shows them. It shows none where it is of another pid namespace.

#include <sys/types.h>

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace lockgraph::cli {

// What `ps` calls a keeper.
constexpr std::string_view kKeeperName = "lock-keeper";

struct Process {
  pid_t pid = 0;
  pid_t parent = 0;
  std::string name;
};

// From this process's parent upwards.
std::vector<Process> Ancestors();
// Parents come before their children. Leaves out the trees of `spared`.
std::vector<Process> Descendants(std::span<const Process> spared = {});

// Its arguments, up to the first NUL.
std::string TitleOf(pid_t pid);
// Replaces this process's name and arguments, as `ps` and `pkill` see them.
void Retitle(std::string_view name, std::string_view title);

// Sends TERM to every descendant, and KILL after the grace. Returns when the last is gone, however
// long that takes. The caller is a subreaper, so none gets away by losing its parent.
// The grace ends early where the socket `peer` hangs up.
void EndDescendants(std::int64_t grace_ns, int peer, std::span<const Process> spared = {});

}  // namespace lockgraph::cli
