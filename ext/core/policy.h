#pragma once

#include <array>
#include <cstdint>
#include <string_view>

#include "core/ids.h"

namespace lockgraph {

// How deadlocks are dealt with: the `deadlock` setting.
enum class Method : std::uint8_t {
  kEdgeChasing,
  kCentralized,
  kPathPushing,
  kWaitDie,
  kWoundWait,
  kNone
};
constexpr auto kMethodWords = std::to_array<std::string_view>(
    {"edge-chasing", "centralized", "path-pushing", "wait-die", "wound-wait", "none"});

constexpr bool IsDetector(Method method) { return method <= Method::kPathPushing; }
constexpr bool IsPrevention(Method method) {
  return method == Method::kWaitDie || method == Method::kWoundWait;
}
constexpr std::string_view Word(Method method) {
  return kMethodWords.at(static_cast<std::size_t>(method));
}

// The `victim` setting.
enum class VictimPolicy : std::uint8_t { kYoungest, kFewestLocks, kLeastWork, kLowestPriority };
constexpr auto kVictimPolicyWords =
    std::to_array<std::string_view>({"youngest", "fewest-locks", "least-work", "lowest-priority"});

// What a policy compares, frozen when a wait begins so that all who find a cycle agree.
struct VictimKey {
  Timestamp timestamp = 0;
  std::int64_t priority = 0;
  std::int64_t work = 0;
  std::uint32_t locks = 0;
  std::uint32_t restarts = 0;

  bool operator==(const VictimKey&) const = default;
};

// From this many restarts on, a transaction outranks the policy, so that it cannot starve.
constexpr std::uint32_t kRestartsToOutrank = 3;

// Whether `left` should be spared before `right`. A strict total order, as timestamps are unique.
constexpr bool IsFavoured(VictimPolicy policy, const VictimKey& left, const VictimKey& right) {
  const bool left_outranks = left.restarts >= kRestartsToOutrank;
  const bool right_outranks = right.restarts >= kRestartsToOutrank;
  if (left_outranks != right_outranks) return left_outranks;
  if (!left_outranks) {
    if (policy == VictimPolicy::kFewestLocks && left.locks != right.locks) {
      return left.locks > right.locks;
    }
    if (policy == VictimPolicy::kLeastWork && left.work != right.work) {
      return left.work > right.work;
    }
    if (policy == VictimPolicy::kLowestPriority && left.priority != right.priority) {
      return left.priority > right.priority;
    }
  }
  return left.timestamp < right.timestamp;
}

}  // namespace lockgraph
