#pragma once

// Copies of the table for reading, each taken at one instant.

#include <cstdint>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "core/queue.h"
#include "lock/session.h"

namespace lockgraph::space {

struct LockRow {
  RequestId id = 0;
  std::string name;
  TxnId txn = 0;
  SiteId site = kLocalSite;
  Mode mode = Mode::kX;
  Scope scope = Scope::kConnection;
  std::uint32_t count = 0;
  // From 1 at the front of the queue; 0 once granted.
  std::uint32_t position = 0;
  Token token = 0;
  std::int64_t since_us = 0;
};

struct TxnRow {
  TxnId id = 0;
  std::string name;
  std::string state;
  Cause reason = Cause::kNone;
  // The timestamp is 0 for a connection that is not in the middle of anything.
  VictimKey key;
  SiteId home = kNoSite;
  std::string note;
  std::int64_t since_us = 0;
  std::string host;
  // 0 where it belongs to no connection.
  std::int32_t pid = 0;
  std::string program;
  std::string label;
  // Its turn to write has come, but a process outside the queue has SQLite's lock.
  bool awaits_outsider = false;
};

// The parts of a snapshot, as bits.
using Parts = unsigned;
constexpr Parts kLocksPart = 1;
constexpr Parts kQueuesPart = 2;
constexpr Parts kTxnsPart = 4;

struct Snapshot {
  std::vector<LockRow> locks;
  // Only the names with waiters, so idle locks cost nothing here.
  std::vector<Queue> queues;
  std::vector<TxnRow> txns;
  VictimPolicy policy = VictimPolicy::kYoungest;
  // For the ids that appear above.
  std::unordered_map<TxnId, std::string> txn_names;
  std::unordered_map<SiteId, std::string> site_names;
};

// Narrows the locks to one name, or the locks and transactions to one transaction.
struct Focus {
  std::optional<std::string> name;
  std::optional<std::string> txn;
  // Leaves out the locks at other hosts, and gives every transaction the name of its host.
  bool for_cluster = false;
};

// Reaps the dead first.
Snapshot TakeSnapshot(Session& session, Parts parts, const Focus& focus = {});

std::vector<std::pair<std::string, std::int64_t>> ReadStats(Session& session);

}  // namespace lockgraph::space
