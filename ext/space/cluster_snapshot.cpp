#include "space/cluster_snapshot.h"

#include "hosts/hosts.h"
#include "hosts/outbox.h"
#include "lock/graph_latch.h"
#include "lock/sites.h"
#include "protocol/channel.h"
#include "protocol/queue_format.h"
#include "table/blob.h"
#include "table/txns.h"

namespace lockgraph::space {
namespace {

struct SnapshotFormat : protocol::QueueFormat {
  static constexpr int kVersion = wire::kVersion;

  using QueueFormat::Allows;
  static bool Allows(Cause cause) { return cause <= Cause::kInterrupted; }

  template <typename Record>
  static auto Fields(Record& it) {
    using Type = std::remove_const_t<Record>;
    if constexpr (std::is_same_v<Type, Snapshot>) {
      return std::tie(it.locks, it.queues, it.txns, it.txn_names, it.site_names);
    } else if constexpr (std::is_same_v<Type, TxnRow>) {
      return std::tie(it.id, it.name, it.state, it.reason, it.key, it.home, it.note, it.since_us,
                      it.host, it.pid, it.program, it.label, it.awaits_outsider);
    } else if constexpr (std::is_same_v<Type, LockRow>) {
      return std::tie(it.id, it.name, it.txn, it.site, it.mode, it.scope, it.count, it.position,
                      it.token, it.since_us);
    } else {
      return QueueFormat::Fields(it);
    }
  }
};

Snapshot OwnSnapshot(Session& session, Parts part) {
  return TakeSnapshot(session, part & (kLocksPart | kQueuesPart | kTxnsPart),
                      {.for_cluster = true});
}

}  // namespace

std::vector<HostSnapshot> GatherSnapshots(Session& session, Parts part) {
  std::vector<HostSnapshot> snapshots;
  snapshots.push_back({hosts::NameOfHost(session, kThisHost), OwnSnapshot(session, part)});
  const wire::Question question = {.topic = wire::Topic::kSnapshot, .number = part};
  for (const auto& [host, reply] : hosts::AskHosts(session, hosts::KnownHosts(session), question)) {
    snapshots.push_back({hosts::NameOfHost(session, host)});
    if (reply.cause == Cause::kLimit) Fail(reply.cause, Printable(reply.bytes));
    if (reply.cause != Cause::kNone) continue;
    snapshots.back().snapshot = flat::Unpack<SnapshotFormat, Snapshot>(reply.bytes);
  }
  return snapshots;
}

std::vector<RemoteWait> ReadRemoteWaits(Session& session) {
  std::vector<RemoteWait> waits;
  UnderGraphLatch(session, [&](const GraphLatched& latched) {
    for (HostId host = 0; host < kMaxHosts; ++host) {
      for (const table::Mirror& mirror : table::MirrorsAt(latched, host)) {
        const Request& request = latched[mirror.request];
        if (!request.wait) continue;
        const Resource& resource = latched[request.resource];
        waits.push_back({latched[request.txn].id, std::string(SiteName(latched, resource.site)),
                         std::string(resource.name()), request.mode(), request.since_us,
                         table::ReadBlob(latched, mirror.detail)});
      }
    }
  });
  return waits;
}

std::string PackOwnSnapshot(Session& session, Parts part) {
  // The agent serves nobody else while it copies.
  constexpr std::size_t kMaxLocksSent = 100'000;
  std::size_t names = 0;
  for (const table::Partition& each : session.header().partitions) names += each.resources.size;
  if (part == kLocksPart && names > kMaxLocksSent) {
    Fail(Cause::kLimit, "host ", Quote(hosts::NameOfHost(session, kThisHost)), " has more than ",
         kMaxLocksSent, " locked names; read lock_table there");
  }
  if (names > kMaxLocksSent) part &= ~kLocksPart;
  return flat::Pack<SnapshotFormat>(OwnSnapshot(session, part));
}

}  // namespace lockgraph::space
