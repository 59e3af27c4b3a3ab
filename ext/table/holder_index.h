#pragma once

// A name's holders, at a cost that does not depend on their number. It all needs the name's
// partition latch.
//
// The first few requests for a name are plain, and are found by a walk. The rest are *indexed*:
// hashed by name and transaction, and counted by mode. Plain holds come first in the list, and its
// last hold has the counts. A request is one or the other for life, so a grant allocates nothing.
// Permits are always plain, as one transaction may have thousands.

#include <cstdint>

#include "table/resources.h"

namespace lockgraph::table {

constexpr std::uint32_t kMostPlainRequests = 8;

inline const IndexedRequest& AsIndexed(const Request& request) {
  return static_cast<const IndexedRequest&>(request);
}

inline auto IndexOf(Actor& actor, const Partition& partition) {
  return HashView<&IndexedRequest::by_owner>(actor, partition.indexed);
}

inline std::uint64_t OwnerHash(const Header& header, Ref<Resource> resource, Ref<Txn> txn) {
  return Hash(header, std::uint64_t{resource.offset} << 32 | txn.offset);
}

// Whether the next request for the name is to be indexed.
bool IsCrowded(Actor& actor, const Resource& resource);

void AddHolder(Actor& actor, const Resource& resource, const Request& hold);
void RemoveHolder(Actor& actor, const Resource& resource, const Request& hold);

ModeSet HeldByOthers(Actor& actor, const Resource& resource, Ref<Txn> txn);

// The first hold, or else the first request ahead of `waiter`, that keeps `txn` from this mode.
// With no waiter, all of the queue is ahead. The graph latch is enough where there are waiters.
const Request* FirstBlocker(Actor& actor, const Resource& resource, const Txn& txn, Mode mode,
                            const Request* waiter);

template <typename Visit>
void ForEachIndexedHoldOf(Actor& actor, const Resource& resource, Ref<Txn> txn, Visit&& visit) {
  const Ref<Resource> name = actor.RefOf(resource);
  IndexOf(actor, PartitionOf(actor.header(), resource))
      .Find(OwnerHash(actor.header(), name, txn), [&](const Request& each) {
        if (each.resource == name && each.txn == txn && !each.wait) visit(each);
        return false;
      });
}

// Permits come oldest first.
template <typename Visit>
[[gnu::always_inline]] inline void ForEachHoldOf(Actor& actor, const Resource& resource,
                                                 Ref<Txn> txn, Visit&& visit) {
  for (const Request& hold : Holders(actor, resource)) {
    if (hold.is_indexed) [[unlikely]] {
      return ForEachIndexedHoldOf(actor, resource, txn, visit);
    }
    if (hold.txn == txn) visit(hold);
  }
}

}  // namespace lockgraph::table
