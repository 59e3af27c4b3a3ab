#pragma once

#include "core/flat.h"
#include "core/queue.h"

namespace lockgraph::protocol {

// The base of the flat formats: it knows the queues, and any record that lists its own fields.
struct QueueFormat {
  static bool Allows(auto /*number*/) { return true; }
  static bool Allows(Mode mode) { return mode <= PermitMode(kMaxPermits); }
  static bool Allows(Scope scope) { return scope <= Scope::kTransaction; }

  template <typename Record>
  static auto Fields(Record& it) {
    using Type = std::remove_const_t<Record>;
    if constexpr (std::is_same_v<Type, VictimKey>) {
      return std::tie(it.timestamp, it.priority, it.work, it.locks, it.restarts);
    } else if constexpr (std::is_same_v<Type, QueueEntry>) {
      return std::tie(it.id, it.txn, it.node, it.mode, it.home, it.key, it.passed, it.since_us);
    } else if constexpr (std::is_same_v<Type, Queue>) {
      return std::tie(it.site, it.name, it.holders, it.waiters);
    } else {
      return Type::Fields(it);
    }
  }
};

}  // namespace lockgraph::protocol
