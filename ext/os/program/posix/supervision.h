#pragma once

// What POSIX leaves to each system, for watching a tree of processes.

#include <sys/types.h>

#include <csignal>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "os/program/command.h"
#include "os/program/posix/descriptor.h"

namespace lockgraph::os {

// What `ps` calls a keeper, where a process can be renamed.
constexpr std::string_view kKeeperName = "lock-keeper";

struct Process {
  pid_t pid = 0;
  pid_t parent = 0;
  // Tells it from a later process with the same pid.
  std::int64_t started = 0;
  std::string name;
  bool is_zombie = false;
};

// Both find none where /proc is of another pid namespace.
std::vector<Process> AllProcesses();
std::optional<Process> FindProcess(pid_t pid);

// Whether AdoptOrphans() works. If not, descendants have to be noted while they have a parent.
extern const bool kCanAdoptOrphans;
void AdoptOrphans();
void DieWithParent();

void BecomeKeeper(std::string_view txn);
bool IsKeeper(const Process& process);
// Empty where the system cannot tell.
std::string TxnOfKeeper(const Process& keeper);

struct Signal {
  int number = 0;
  // As for a key at the terminal.
  bool from_kernel = false;
};

// Blocked signals as they arrive. Each process that shares it reads its own.
class SignalQueue {
 public:
  explicit SignalQueue(const sigset_t& blocked);

  // Readable when there is one, or -1. In any case, poll it for at most Patience().
  [[nodiscard]] int number() const { return file_.number(); }
  static int Patience(int timeout_ms);
  [[nodiscard]] std::optional<Signal> Next() const;

 private:
  Descriptor file_;
  sigset_t blocked_;
};

}  // namespace lockgraph::os
