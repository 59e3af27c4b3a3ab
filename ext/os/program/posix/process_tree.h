#pragma once

#include <cstdint>
#include <map>
#include <set>
#include <utility>
#include <vector>

#include "os/program/posix/supervision.h"

namespace lockgraph::os {

// The descendants that this process gets from now on. None gets away by losing its parent: it is
// adopted or, where the system cannot do that, known from an earlier Look().
class ProcessTree {
 public:
  ProcessTree();

  // Call it often. It does nothing where orphans are adopted.
  void Look();
  void LookNow();

  // Sends TERM to each, and KILL after the grace. Returns when the last is gone, however long that
  // takes. The grace ends early where the socket `peer` hangs up.
  void End(std::int64_t grace_ns, int peer);

 private:
  using Identity = std::pair<pid_t, std::int64_t>;

  // Parents come before their children.
  std::vector<Process> Members();
  bool HasMembers();
  void SignalAll(const std::vector<Process>& members, int number) const;

  // After `helper & exec lockgraph run ...` there are children that are not the command's.
  std::set<Identity> spared_;
  // Each says whether it is a keeper, which may not show once it has lost its parent.
  std::map<Identity, bool> known_;
  std::int64_t next_look_ns_ = 0;
};

}  // namespace lockgraph::os
