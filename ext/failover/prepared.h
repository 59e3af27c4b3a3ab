#pragma once

// Prepared locks at failover sites. A transaction's own host writes them to etcd before it
// prepares, and deletes them once it has ended. So whoever sees that host's membership end sees
// those records too, and keeps their locks in doubt.

#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "failover/records.h"
#include "lock/graph_latched.h"

namespace lockgraph::failover {

// One for each failover site where the transaction holds locks.
std::vector<PreparedLocks> RecordsOf(const GraphLatched& latched, const Txn& txn,
                                     std::string_view note);

// The keys of this host's records whose transactions have ended, or failed to prepare.
std::vector<std::string> OwnStaleRecords(const GraphLatched& latched, const View& view);

// For a site that this host is about to serve. Its prepared transactions keep their holds in its
// table when a membership ends, and those may have been resolved at another home since. The records
// put back what still stands.
void DropOwnOldHolds(const GraphLatched& latched, const View& view, SiteId site);

// Keeps the table of a site's home in step with the records, through one membership.
class PreparedKeeper {
 public:
  struct Due {
    // Their hosts must be asked to tell how these proxies end.
    std::vector<std::pair<HostId, TxnId>> to_watch;
    // These have been resolved here.
    std::vector<std::string> to_delete;
  };

  void Follow(const GraphLatched& latched, const View& view, SiteId site, Due& due);

 private:
  // The records whose locks have been in the table as prepared.
  std::set<std::string> seen_;
};

// Frees the requests of hosts whose membership has ended, but for those that have a record.
void EvictFormerMembers(const GraphLatched& latched, const View& view);

}  // namespace lockgraph::failover
