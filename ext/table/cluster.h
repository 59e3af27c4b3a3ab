#pragma once

// The records that tie a space to those of other hosts. Guarded by the graph latch.
//
// A request for a lock at another host's site has a *mirror* here: an ordinary request, to which no
// queue rule applies and which the agent grants. At that host a *proxy* stands for its transaction.

#include "table/records.h"

namespace lockgraph::table {

// What a mirror has besides its request. It outlives the request, and only the agent frees it.
struct Mirror {
  Links<Mirror> of_host;
  Links<Mirror> changed;
  // Null once the request is over.
  Ref<Request> request;
  // Why it is refused, or else who was in its way.
  Blob detail;
  RequestId id = 0;
  HostId host = kThisHost;
  Flag may_queue = true;
  Flag answered = false;
  // A refused one goes on waiting until its owner has been told.
  Cause refusal = Cause::kNone;
  // Whether it is in each of the two lists.
  Flag is_of_host = true;
  Flag is_changed = true;
};

// Times here are on os::BootNs()'s clock.
struct Host {
  // Empty where there is no such host.
  ShortText<kMaxHostBytes> name;
  std::uint64_t space = 0;
  // Stands for its site `local` in messages.
  SiteId gateway = kNoSite;
  // The mirrors that rest on its lease.
  List<Mirror> mirrors;
  // The agent renews these two under no latch. See RenewDeadline().
  mutable std::atomic<std::int64_t> lease_until_ns;
  // When its proxies here lapse.
  mutable std::atomic<std::int64_t> keep_until_ns;
  // Rises whenever letters to it may have been lost.
  mutable std::atomic<std::uint64_t> breaks;
  // The membership in etcd on which its locks at failover sites rest, or 0 where nothing does.
  mutable std::atomic<std::int64_t> membership;
  // For lock_hosts. The times are microseconds since 1970.
  ShortText<28> version;
  mutable std::atomic<std::int64_t> up_since_us;
  mutable std::atomic<std::int64_t> down_since_us;
};

// Whoever acts on the end of a lease first sets it to 0, and a renewal replaces only the time that
// its renewer last wrote. So a lease that anyone has ended is never extended.
inline bool RenewDeadline(std::atomic<std::int64_t>& deadline, std::int64_t last_written_ns,
                          std::int64_t until_ns) {
  return deadline.compare_exchange_strong(last_written_ns, until_ns);
}
inline bool EndIfPast(std::atomic<std::int64_t>& deadline, std::int64_t now_ns) {
  for (std::int64_t seen_ns = deadline; seen_ns <= now_ns;) {
    if (deadline.compare_exchange_strong(seen_ns, 0)) return true;
  }
  return false;
}

struct Cluster {
  Ref<Slot> agent;
  // Proxies and mirrors. With none, no cycle can pass through other hosts.
  std::uint32_t ties = 0;
  // For the agent: mirrors that are new or over, proxies to which something has happened, and
  // letters. Replies have their question's id.
  List<Mirror> changed;
  List<Txn> news;
  Journal outbox;
  Journal replies;
  // Rises when a transaction joins or leaves another, or one with a mirror gets a second wait.
  mutable std::uint64_t regroupings = 0;
  // A search between hosts may have been cut short.
  mutable AtomicFlag sweep_due;
  mutable std::atomic<std::int64_t> lease_ns;
  // Other hosts may rely on locks that an earlier side file gave them until then.
  mutable std::atomic<std::int64_t> grace_until_ns;
  // What etcd has as this host's token ceiling. A later home of its sites starts above that.
  mutable std::atomic<Token> shared_ceiling;
  mutable std::atomic<std::int64_t> packets_sent;
  mutable std::atomic<std::int64_t> packets_received;
  mutable std::atomic<std::int64_t> malformed;
  // The first is this host, which has a name once an agent has served it. Its lease is its
  // membership in etcd, and its mirrors are those at failover sites.
  std::array<Host, kMaxHosts> hosts;
};

}  // namespace lockgraph::table
