#include "space/picture.h"

#include "space/hosts.h"
#include "space/mailbox.h"
#include "space/reaper.h"
#include "space/sites.h"
#include "table/blob.h"
#include "table/queues.h"
#include "table/txns.h"

namespace lockgraph::space {
namespace {

Cause ReasonOf(const Txn& txn) {
  return txn.abort_cause != Cause::kNone ? txn.abort_cause : Cause{txn.told_cause};
}

std::string_view StateOf(const Txn& txn, Cause reason) {
  if (reason != Cause::kNone) return "aborted";
  if (txn.phase == table::Phase::kPrepared) return "prepared";
  if (txn.phase == table::Phase::kInDoubt) return "in-doubt";
  return txn.waits.empty() && txn.refusals.count == 0 ? "active" : "waiting";
}

// Works under the graph latch.
class Painter {
 public:
  Painter(Session& session, Picture& picture, bool for_cluster)
      : session_(session), picture_(picture), for_cluster_(for_cluster) {}

  void AddQueues() {
    for (const Resource& resource : table::Contended(session_)) {
      picture_.queues.push_back(CopyQueue(session_, resource));
      NameSite(resource.site);
      for (const auto& requests : {Holders(session_, resource), Waiters(session_, resource)}) {
        for (const Request& request : requests) NameTxn(NodeOf(session_, session_[request.txn]));
      }
    }
  }

  void AddAllLocks() {
    table::WithAllPartitions(session_, [&] {
      std::size_t names = 0;
      for (const table::Partition& each : session_.header().partitions)
        names += each.resources.size;
      picture_.locks.reserve(std::min<std::size_t>(names, table::kMappedBytes / sizeof(Request)));
      for (const table::Partition& partition : session_.header().partitions) {
        ResourcesOf(session_, partition).ForEach([&](const Resource& each) { AddLocksOn(each); });
      }
    });
  }

  void AddLocksNamed(std::string_view name) {
    std::vector<table::Key> keys;
    for (SiteId site = 0; site < kMaxSites; ++site) {
      if (SiteAt(session_, site).state != table::SiteState::kAbsent) {
        keys.emplace_back(session_.header(), site, name);
      }
    }
    const auto add = [&] {
      for (const table::Key& key : keys) {
        if (const Resource* resource = FindResource(session_, key)) AddLocksOn(*resource);
      }
    };
    if (keys.size() == 1) return table::Latched(session_, keys.front().partition.latch, add);
    table::WithAllPartitions(session_, add);
  }

  void AddLocksOf(const Txn& txn) {
    table::WithTxnLatch(session_, txn, [&] {
      for (const Request& request : table::RequestsOf(session_, txn)) {
        AddLock(request, request.wait ? PositionOf(request) : 0);
      }
    });
  }

  void AddTxn(const Txn& txn) {
    TxnRow& row = picture_.txns.emplace_back();
    row.id = txn.id;
    row.name = txn.name.view();
    row.host = IsProxy(txn) ? NameOfHost(session_, txn.host) : host_;
    if (const Slot* owner = session_.Find(txn.owner)) {
      row.pid = owner->pid;
      row.program = owner->program.view();
      row.label = owner->label.view();
      row.awaits_outsider = txn.kind == TxnKind::kConnection && owner->awaits_outsider != 0;
    }
    table::WithTxnLatch(session_, txn, [&] {
      const Cause reason = ReasonOf(txn);
      row.state = StateOf(txn, reason);
      row.reason = txn.refusals.count != 0 ? Cause::kInDoubt : reason;
      if (txn.phase >= table::Phase::kPrepared) row.note = table::ReadBlob(session_, txn.note);
      row.since_us = txn.since_us;
      row.key.priority = txn.priority;
      if (txn.kind == TxnKind::kConnection && txn.request_count == 0 && !txn.retrying &&
          txn.followers.empty()) {
        return;
      }
      row.key = {txn.timestamp, txn.priority, table::WorkOf(txn),
                 txn.request_count - txn.wait_count, txn.restarts};
      row.home = txn.home;
    });
    if (row.home != kNoSite) NameSite(row.home);
  }

 private:
  void NameTxn(const Txn& txn) {
    const auto [entry, is_new] = picture_.txn_names.try_emplace(txn.id);
    if (is_new) entry->second = for_cluster_ ? QualifiedName(session_, txn) : txn.name.view();
  }
  void NameSite(SiteId site) { picture_.site_names.try_emplace(site, SiteName(session_, site)); }

  std::uint32_t PositionOf(const Request& request) {
    std::uint32_t position = 1;
    for (const Request& waiter : Waiters(session_, session_[request.resource])) {
      if (&waiter == &request) break;
      ++position;
    }
    return position;
  }

  void AddLock(const Request& request, std::uint32_t position) {
    const Resource& resource = session_[request.resource];
    const Txn& txn = session_[request.txn];
    NameTxn(txn);
    NameSite(resource.site);
    picture_.locks.push_back({request.id, std::string(resource.name()), txn.id, resource.site,
                              request.mode(), request.scope, request.count, position, request.token,
                              request.since_us});
  }

  void AddLocksOn(const Resource& resource) {
    if (for_cluster_ && IsRemote(session_, resource.site)) return;
    for (const Request& hold : Holders(session_, resource)) AddLock(hold, 0);
    std::uint32_t position = 0;
    for (const Request& waiter : Waiters(session_, resource)) AddLock(waiter, ++position);
  }

  Session& session_;
  Picture& picture_;
  const bool for_cluster_;
  const std::string host_ = NameOfHost(session_, kThisHost);
};

}  // namespace

Picture TakePicture(Session& session, Parts parts, const Focus& focus) {
  ReapAll(session);
  Picture picture;
  Painter painter(session, picture, focus.for_cluster);
  UnderGraphLatch(session, [&] {
    picture.policy = session.header().settings.victim;
    if ((parts & kQueuesPart) != 0) painter.AddQueues();
    if (focus.name) return painter.AddLocksNamed(*focus.name);
    if (focus.txn) {
      const Txn* txn = table::FindTxn(session, *focus.txn);
      if (txn != nullptr && (parts & kLocksPart) != 0) painter.AddLocksOf(*txn);
      if (txn != nullptr && (parts & kTxnsPart) != 0) painter.AddTxn(*txn);
      return;
    }
    if ((parts & kLocksPart) != 0) painter.AddAllLocks();
    if ((parts & kTxnsPart) == 0) return;
    for (const Txn& txn : table::AllTxns(session)) painter.AddTxn(txn);
  });
  // The hash order would differ from run to run.
  if (focus.name || !focus.txn) {
    std::stable_sort(picture.locks.begin(), picture.locks.end(),
                     [](const LockRow& left, const LockRow& right) {
                       return std::tie(left.site, left.name) < std::tie(right.site, right.name);
                     });
  }
  return picture;
}

std::vector<std::pair<std::string, std::int64_t>> ReadStats(Session& session) {
  ReapAll(session);
  const table::Header& header = session.header();
  std::vector<std::pair<std::string, std::int64_t>> stats;
  UnderGraphLatch(session, [&] {
    std::int64_t names = 0;
    std::int64_t requests = 0;
    for (const table::Partition& partition : header.partitions) {
      table::Latched(session, partition.latch, [&] {
        names += partition.resources.size;
        requests += partition.requests - header.token_floor;
      });
    }
    std::int64_t connections = 0;
    for (std::uint32_t index = 0; index < session.SlotCount(); ++index) {
      if (session.SlotAt(index).txn.id != 0) ++connections;
    }
    const std::int64_t pages =
        table::Latched(session, header.pages_latch, [&] { return header.pages_used; });
    stats = {{"connections", connections},
             {"transactions", header.txns_by_id.size - connections},
             {"names", names},
             {"bytes_used", pages * table::kPageBytes},
             {"requests", requests},
             {"repairs", header.repairs},
             {"cluster.packets_sent", header.cluster.packets_sent},
             {"cluster.packets_received", header.cluster.packets_received},
             {"cluster.malformed", header.cluster.malformed}};
    for (std::size_t index = 0; index < header.stats.size(); ++index) {
      stats.emplace_back(table::kStatWords.at(index), header.stats.at(index));
    }
    AddMessageStats(session, stats);
  });
  return stats;
}

}  // namespace lockgraph::space
