#pragma once

// Runs a command so that neither it nor what it starts outlives the lock that it runs under.

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "os/files.h"

namespace lockgraph::os {

// A file that this process has open, with locks that last until the command's tree is gone.
class KeptFile : public OpenFile {
 public:
  explicit KeptFile(const std::string& path);
  ~KeptFile();
  KeptFile(const KeptFile&) = delete;
  KeptFile& operator=(const KeptFile&) = delete;
};

struct Watch {
  // The transaction that holds the lock.
  std::string txn;
  // Called in the process that watches. Its result raises `not_held` once the lock is gone.
  std::function<std::function<void()>()> open_check;
  // Called in that process when nothing is at work under the lock any more.
  std::function<void()> on_end;
  std::int64_t grace_ns = 0;
  std::int64_t min_hold_ns = 0;
};

struct CommandEnd {
  int status = 0;
  // Why the command did not start.
  int start_errno = 0;
};

// Call it before any lock is taken.
void PrepareForCommand();
void SetEnvironment(const char* name, const std::string& value);

// Returns nothing where the lock was taken away. What the command started is gone by then, unless
// it exited unasked.
std::optional<CommandEnd> RunCommand(const std::vector<std::string>& command, const Watch& watch);

// An ancestor that is in RunCommand().
struct EnclosingRun {
  int pid = 0;
  // Empty where the system cannot tell.
  std::string txn;
};
std::vector<EnclosingRun> EnclosingRuns();

}  // namespace lockgraph::os
