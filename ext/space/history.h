#pragma once

// The recent aborts by a detector or by prevention. Needs the graph latch.

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "space/session.h"

namespace lockgraph::space {

struct PathStep {
  std::string waiter;
  std::string blocker;
  std::string site;
  std::string name;
};

// Steps in few bytes, as a cycle may have very many.
class Path {
 public:
  Path() = default;
  explicit Path(std::string bytes) : bytes_(std::move(bytes)) {}

  void Add(std::string_view waiter, std::string_view blocker, std::string_view site,
           std::string_view name);
  [[nodiscard]] std::vector<PathStep> Steps(std::size_t most = SIZE_MAX) const;
  // Of those that were added.
  [[nodiscard]] std::size_t added() const { return added_; }
  [[nodiscard]] const std::string& bytes() const { return bytes_; }

 private:
  std::string bytes_;
  std::size_t added_ = 0;
  // Where the last step's blocker and site are.
  std::pair<std::size_t, std::size_t> blocker_;
  std::pair<std::size_t, std::size_t> site_;
};

struct Deadlock {
  std::int64_t id = 0;
  std::int64_t at_us = 0;
  Method method = Method::kEdgeChasing;
  std::string victim;
  Path path;
  std::int64_t messages = 0;
  std::int64_t latency_us = 0;
  // Empty where it cannot be known.
  std::optional<bool> phantom = false;
};

// Gives it its id and time. A full table keeps no history.
void RecordDeadlock(Session& session, const Deadlock& deadlock);
std::vector<Deadlock> ReadDeadlocks(Session& session);

}  // namespace lockgraph::space
