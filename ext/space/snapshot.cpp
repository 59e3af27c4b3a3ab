#include "space/snapshot.h"

#include "hosts/hosts.h"
#include "lock/graph_latch.h"
#include "lock/reaper.h"
#include "lock/sites.h"
#include "messaging/mailbox.h"
#include "table/blob.h"
#include "table/queues.h"
#include "table/txns.h"

namespace lockgraph::space {
namespace {

Cause ReasonOf(const Txn& txn) {
  return txn.abort.cause != Cause::kNone ? txn.abort.cause : Cause{txn.abort.reported_cause};
}

std::string_view StateOf(const Txn& txn, Cause reason) {
  if (reason != Cause::kNone) return "aborted";
  if (txn.two_phase.phase == table::Phase::kPrepared) return "prepared";
  if (txn.two_phase.phase == table::Phase::kInDoubt) return "in-doubt";
  return txn.waits.empty() && txn.two_phase.refusals.count == 0 ? "active" : "waiting";
}

class SnapshotBuilder {
 public:
  SnapshotBuilder(const GraphLatched& latched, Snapshot& snapshot, bool for_cluster)
      : latched_(latched), snapshot_(snapshot), for_cluster_(for_cluster) {}

  void AddQueues() {
    for (const Resource& resource : table::Contended(latched_)) {
      snapshot_.queues.push_back(CopyQueue(latched_, resource));
      NameSite(resource.site);
      for (const auto& requests : {Holders(latched_, resource), Waiters(latched_, resource)}) {
        for (const Request& request : requests) NameTxn(NodeOf(latched_, latched_[request.txn]));
      }
    }
  }

  void AddAllLocks() {
    table::WithAllPartitions(latched_, [&] {
      std::size_t names = 0;
      for (const table::Partition& each : latched_.header().partitions)
        names += each.resources.size;
      snapshot_.locks.reserve(std::min<std::size_t>(names, table::kMappedBytes / sizeof(Request)));
      for (const table::Partition& partition : latched_.header().partitions) {
        ResourcesOf(latched_, partition).ForEach([&](const Resource& each) { AddLocksOn(each); });
      }
    });
  }

  void AddLocksNamed(std::string_view name) {
    std::vector<table::Key> keys;
    for (SiteId site = 0; site < kMaxSites; ++site) {
      if (SiteAt(latched_, site).state != table::SiteState::kAbsent) {
        keys.emplace_back(latched_.header(), site, name);
      }
    }
    const auto add = [&] {
      for (const table::Key& key : keys) {
        if (const Resource* resource = FindResource(latched_, key)) AddLocksOn(*resource);
      }
    };
    if (keys.size() == 1) return table::Latched(latched_, keys.front().partition.latch, add);
    table::WithAllPartitions(latched_, add);
  }

  void AddLocksOf(const Txn& txn) {
    table::WithTxnLatch(latched_, txn, [&] {
      for (const Request& request : table::RequestsOf(latched_, txn)) {
        AddLock(request, request.wait ? PositionOf(request) : 0);
      }
    });
  }

  void AddTxn(const Txn& txn) {
    TxnRow& row = snapshot_.txns.emplace_back();
    row.id = txn.id;
    row.name = for_cluster_ ? hosts::QualifiedName(latched_, txn) : txn.name.view();
    row.host = hosts::IsProxy(txn) ? hosts::NameOfHost(latched_, txn.remote.host) : host_;
    if (const Slot* owner = latched_.Find(txn.owner)) {
      row.pid = owner->pid;
      row.program = owner->program.view();
      row.label = owner->label.view();
      row.awaits_outsider = txn.kind == TxnKind::kConnection && owner->awaits_outsider != 0;
    }
    table::WithTxnLatch(latched_, txn, [&] {
      const Cause reason = ReasonOf(txn);
      row.state = StateOf(txn, reason);
      row.reason = txn.two_phase.refusals.count != 0 ? Cause::kInDoubt : reason;
      if (txn.two_phase.phase >= table::Phase::kPrepared)
        row.note = table::ReadBlob(latched_, txn.two_phase.note);
      row.since_us = txn.rank.since_us;
      row.key.priority = txn.rank.priority;
      if (txn.kind == TxnKind::kConnection && txn.request_count == 0 && !txn.abort.retrying &&
          txn.graph.followers.empty()) {
        return;
      }
      row.key = {txn.rank.timestamp, txn.rank.priority, table::WorkOf(txn),
                 txn.request_count - txn.wait_count, txn.rank.restarts};
      row.home = txn.graph.home;
    });
    if (row.home != kNoSite) NameSite(row.home);
  }

 private:
  void NameTxn(const Txn& txn) {
    const auto [entry, is_new] = snapshot_.txn_names.try_emplace(txn.id);
    if (is_new)
      entry->second = for_cluster_ ? hosts::QualifiedName(latched_, txn) : txn.name.view();
  }
  void NameSite(SiteId site) { snapshot_.site_names.try_emplace(site, SiteName(latched_, site)); }

  std::uint32_t PositionOf(const Request& request) {
    std::uint32_t position = 1;
    for (const Request& waiter : Waiters(latched_, latched_[request.resource])) {
      if (&waiter == &request) break;
      ++position;
    }
    return position;
  }

  void AddLock(const Request& request, std::uint32_t position) {
    const Resource& resource = latched_[request.resource];
    const Txn& txn = latched_[request.txn];
    NameTxn(txn);
    NameSite(resource.site);
    snapshot_.locks.push_back({request.id, std::string(resource.name()), txn.id, resource.site,
                               request.mode(), request.scope, request.count, position,
                               request.token, request.since_us});
  }

  void AddLocksOn(const Resource& resource) {
    if (for_cluster_ && hosts::IsRemote(latched_, resource.site)) return;
    for (const Request& hold : Holders(latched_, resource)) AddLock(hold, 0);
    std::uint32_t position = 0;
    for (const Request& waiter : Waiters(latched_, resource)) AddLock(waiter, ++position);
  }

  const GraphLatched& latched_;
  Snapshot& snapshot_;
  const bool for_cluster_;
  const std::string host_ = hosts::NameOfHost(latched_, kThisHost);
};

}  // namespace

Snapshot TakeSnapshot(Session& session, Parts parts, const Focus& focus) {
  ReapAll(session);
  Snapshot snapshot;
  UnderGraphLatch(session, [&](const GraphLatched& latched) {
    SnapshotBuilder builder(latched, snapshot, focus.for_cluster);
    snapshot.policy = session.header().settings.victim;
    if ((parts & kQueuesPart) != 0) builder.AddQueues();
    if (focus.name) return builder.AddLocksNamed(*focus.name);
    if (focus.txn) {
      const Txn* txn = table::FindTxn(latched, *focus.txn);
      if (txn != nullptr && (parts & kLocksPart) != 0) builder.AddLocksOf(*txn);
      if (txn != nullptr && (parts & kTxnsPart) != 0) builder.AddTxn(*txn);
      return;
    }
    if ((parts & kLocksPart) != 0) builder.AddAllLocks();
    if ((parts & kTxnsPart) == 0) return;
    for (const Txn& txn : table::AllTxns(latched)) builder.AddTxn(txn);
  });
  // The hash order would differ from run to run.
  if (focus.name || !focus.txn) {
    std::stable_sort(snapshot.locks.begin(), snapshot.locks.end(),
                     [](const LockRow& left, const LockRow& right) {
                       return std::tie(left.site, left.name) < std::tie(right.site, right.name);
                     });
  }
  return snapshot;
}

std::vector<std::pair<std::string, std::int64_t>> ReadStats(Session& session) {
  ReapAll(session);
  const table::Header& header = session.header();
  std::vector<std::pair<std::string, std::int64_t>> stats;
  UnderGraphLatch(session, [&](const GraphLatched& latched) {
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
    messaging::AddMessageStats(latched, stats);
    stats.emplace_back("history_dropped", header.history.dropped);
  });
  return stats;
}

}  // namespace lockgraph::space
