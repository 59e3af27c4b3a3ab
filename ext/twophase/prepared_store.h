#pragma once

// Prepared transactions in the durable file. docs/prepared.md describes the tables.

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "durable/durable_file.h"
#include "table/actor.h"
#include "table/queues.h"

namespace lockgraph::twophase {

enum class Resolution : std::uint8_t { kCommit, kRollback };

struct Resolved {
  TxnId txn = 0;
  Resolution resolution = Resolution::kCommit;
};

// A copy that can be written with no latch held.
struct PreparedTxn {
  struct Hold {
    SiteId site = kLocalSite;
    std::string name;
    table::PastGrant grant;
  };
  TxnId id = 0;
  std::string name;
  std::string note;
  VictimKey key;
  SiteId home = kNoSite;
  std::int64_t since_us = 0;
  HostId host = kThisHost;
  // Those at other hosts are stored there, and those at failover sites in etcd.
  std::vector<Hold> holds;
};

PreparedTxn CopyPrepared(const table::GraphGuard& latched, const table::Txn& txn);

// The caller commits these two.
void StorePrepared(const durable::Durable& durable, const PreparedTxn& txn);
// Replaces the transaction with a record of how it ended. Only the latest such are kept.
void StoreResolution(const durable::Durable& durable, TxnId id, std::string_view name,
                     Resolution resolution);

bool IsStored(const durable::Durable& durable, TxnId id);
bool IsResolved(const durable::Durable& durable, TxnId id);
bool WasCommitted(const durable::Durable& durable, TxnId id);
std::optional<Resolved> FindResolved(const durable::Durable& durable, std::string_view name);

// Puts each in a fresh side file, in doubt, with its id, timestamp and tokens. The token floor and
// the sites must be there already.
void RestorePrepared(const table::GraphGuard& latched, const durable::Durable& durable);

}  // namespace lockgraph::twophase
