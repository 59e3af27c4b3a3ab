#include "space/cluster_picture.h"

#include "protocol/channel.h"
#include "protocol/queue_format.h"
#include "space/errands.h"
#include "space/hosts.h"

namespace lockgraph::space {
namespace {

struct PictureFormat : protocol::QueueFormat {
  static constexpr int kVersion = wire::kVersion;

  template <typename Record>
  static auto Fields(Record& it) {
    using Type = std::remove_const_t<Record>;
    if constexpr (std::is_same_v<Type, Picture>) {
      return std::tie(it.locks, it.queues, it.txn_names, it.site_names);
    } else if constexpr (std::is_same_v<Type, LockRow>) {
      return std::tie(it.id, it.name, it.txn, it.site, it.mode, it.scope, it.count, it.position,
                      it.token, it.since_us);
    } else {
      return QueueFormat::Fields(it);
    }
  }
};

Picture OwnPicture(Session& session, Parts part) {
  return TakePicture(session, part & (kLocksPart | kQueuesPart), {.for_cluster = true});
}

}  // namespace

std::vector<HostPicture> GatherPictures(Session& session, Parts part) {
  std::vector<HostPicture> pictures;
  pictures.push_back({NameOfHost(session, kThisHost), OwnPicture(session, part)});
  const wire::Question question = {.topic = wire::Topic::kPicture, .number = part};
  for (const auto& [host, reply] : AskHosts(session, KnownHosts(session), question)) {
    pictures.push_back({NameOfHost(session, host)});
    if (reply.cause == Cause::kLimit) Fail(reply.cause, Printable(reply.bytes));
    if (reply.cause != Cause::kNone) continue;
    pictures.back().picture = protocol::flat::Unpack<PictureFormat, Picture>(reply.bytes);
  }
  return pictures;
}

std::string PackOwnPicture(Session& session, Parts part) {
  // The agent keeps no lease alive while it copies.
  constexpr std::size_t kMaxLocksSent = 100'000;
  std::size_t names = 0;
  for (const table::Partition& each : session.header().partitions) names += each.resources.size;
  if (part == kLocksPart && names > kMaxLocksSent) {
    Fail(Cause::kLimit, "host ", Quote(NameOfHost(session, kThisHost)), " has more than ",
         kMaxLocksSent, " locked names; read lock_table there");
  }
  return protocol::flat::Pack<PictureFormat>(OwnPicture(session, part));
}

}  // namespace lockgraph::space
