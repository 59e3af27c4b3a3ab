#include "space/cluster_snapshot.h"

#include "hosts/hosts.h"
#include "hosts/outbox.h"
#include "protocol/channel.h"
#include "protocol/queue_format.h"

namespace lockgraph::space {
namespace {

struct SnapshotFormat : protocol::QueueFormat {
  static constexpr int kVersion = wire::kVersion;

  template <typename Record>
  static auto Fields(Record& it) {
    using Type = std::remove_const_t<Record>;
    if constexpr (std::is_same_v<Type, Snapshot>) {
      return std::tie(it.locks, it.queues, it.txn_names, it.site_names);
    } else if constexpr (std::is_same_v<Type, LockRow>) {
      return std::tie(it.id, it.name, it.txn, it.site, it.mode, it.scope, it.count, it.position,
                      it.token, it.since_us);
    } else {
      return QueueFormat::Fields(it);
    }
  }
};

Snapshot OwnSnapshot(Session& session, Parts part) {
  return TakeSnapshot(session, part & (kLocksPart | kQueuesPart), {.for_cluster = true});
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

std::string PackOwnSnapshot(Session& session, Parts part) {
  // The agent keeps no lease alive while it copies.
  constexpr std::size_t kMaxLocksSent = 100'000;
  std::size_t names = 0;
  for (const table::Partition& each : session.header().partitions) names += each.resources.size;
  if (part == kLocksPart && names > kMaxLocksSent) {
    Fail(Cause::kLimit, "host ", Quote(hosts::NameOfHost(session, kThisHost)), " has more than ",
         kMaxLocksSent, " locked names; read lock_table there");
  }
  return flat::Pack<SnapshotFormat>(OwnSnapshot(session, part));
}

}  // namespace lockgraph::space
