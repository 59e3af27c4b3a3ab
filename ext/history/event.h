#pragma once

// An entry of the lasting history: an abort, a timeout or a long wait.

#include <array>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "core/error.h"
#include "core/text.h"

namespace lockgraph::history {

// The numbers are stored.
enum class EventKind : std::uint8_t {
  kLongWait,
  kDeadlock,
  kDied,
  kWounded,
  kKilled,
  kLeaseLost,
  kTimeout
};
constexpr auto kEventKindWords = std::to_array<std::string_view>(
    {"long_wait", "deadlock", "died", "wounded", "killed", "lease_lost", "timeout"});
inline std::string_view Word(EventKind kind) {
  return kEventKindWords.at(static_cast<std::size_t>(kind));
}
inline EventKind KindOfAbort(Cause cause) {
  return ParseWord<EventKind>(Word(cause), kEventKindWords).value_or(EventKind::kLeaseLost);
}

// How a long wait ended. The numbers are stored.
enum class WaitEnd : std::uint8_t { kUnknown, kGranted, kLeft };

constexpr std::int64_t kDidNotWait = -1;

struct Event {
  struct Edge {
    std::string waiter;
    std::string blocker;
    std::string site;
    std::string name;
  };
  // With no connection on this host, it has only its name.
  struct Party {
    std::string txn;
    std::int64_t pid = 0;
    std::string program;
    std::string label;
    std::string statement;
  };

  std::int64_t id = 0;
  std::int64_t at_us = 0;
  EventKind kind = EventKind::kLongWait;
  std::string txn;
  // The lock. All are empty where the event is about no one lock.
  std::string site;
  std::string name;
  std::string mode;
  std::int64_t waited_us = kDidNotWait;
  WaitEnd end = WaitEnd::kUnknown;
  std::string message;
  std::vector<Edge> edges;
  // There were more edges than were kept.
  bool abridged = false;
  std::vector<Party> parties;
};

// What becomes known of a long wait after its event has been written.
struct Amendment {
  std::int64_t id = 0;
  std::int64_t waited_us = 0;
  WaitEnd end = WaitEnd::kUnknown;
};

}  // namespace lockgraph::history

// Every folder above speaks in these.
namespace lockgraph {

using history::Event;
using history::EventKind;
using history::WaitEnd;

}  // namespace lockgraph
