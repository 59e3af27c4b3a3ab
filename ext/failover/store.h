#pragma once

// All that failover asks of etcd: one linearizable transaction on the cluster's keys.

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

namespace lockgraph::failover {

// etcd's count of its changes.
using Revision = std::int64_t;

struct StoredValue {
  std::string bytes;
  Revision created = 0;
  Revision modified = 0;
};

// The revision at which each key must last have been written, or 0 where it must be absent.
using Conditions = std::map<std::string, Revision>;
// No value deletes the key.
using Writes = std::map<std::string, std::optional<std::string>>;

struct Outcome {
  // Whether the conditions held, so that the writes were made.
  bool succeeded = false;
  // Every key, afterwards.
  std::map<std::string, StoredValue> contents;
};

// Raises where there is no answer. The writes may then be made all the same, at any later time.
using Transact = std::function<Outcome(const Conditions&, const Writes&)>;

}  // namespace lockgraph::failover
