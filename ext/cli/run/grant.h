#pragma once

#include <cstdint>
#include <string>

#include "core/mode.h"
#include "locks.h"
#include "os/program/command.h"

namespace lockgraph::cli {

// The lock that `run` holds.
struct Grant {
  std::string database;
  std::string name;
  std::string site;
  Mode mode = Mode::kX;
  std::string txn;
  std::string token;

  [[nodiscard]] bool Stands(SqlLocks& locks) const {
    return locks.Value("SELECT lock_check(?, ?, ?)", name, token, site) == "1";
  }
};

// Says, by two of the kernel's locks on the side file, that a command may be at work under a grant.
// Both last until the command has ended, whichever process is killed.
//
// - The byte by which this process counts as alive, so the grant outlasts the process.
// - A byte for the name and the mode. A grant can be taken away at any moment, and the next `run`
//   waits for this byte to learn that the command has ended. A semaphore also has a byte for each
//   permit.
class InUse {
 public:
  // Raises `timeout` where an earlier command is still at work at the deadline.
  InUse(const Grant& grant, std::int64_t deadline_ns);
  ~InUse() { End(); }
  InUse(const InUse&) = delete;
  InUse& operator=(const InUse&) = delete;

  // Frees the name's byte, for every process that shares it.
  void End() const;

 private:
  [[nodiscard]] os::ByteLocks locks() const {
    return os::ByteLocks::BesideContent(side_file_, path_);
  }

  std::string path_;
  os::KeptFile side_file_;
  std::uint64_t byte_ = 0;
  std::uint64_t permit_byte_ = 0;
};

}  // namespace lockgraph::cli
