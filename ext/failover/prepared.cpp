#include "failover/prepared.h"

#include "hosts/hosts.h"
#include "hosts/txn_names.h"
#include "lock/endings.h"
#include "lock/sites.h"
#include "remote/membership.h"
#include "table/blob.h"
#include "table/queues.h"
#include "table/txns.h"
#include "twophase/in_doubt.h"
#include "twophase/prepared.h"

namespace lockgraph::failover {
namespace {

bool IsOwn(const GraphLatched& latched, const PreparedLocks& record) {
  return record.space == table::HostAt(latched, kThisHost).space;
}

// Null also where it has been restarted since.
const Txn* TxnOf(const GraphLatched& latched, const PreparedLocks& record) {
  const Txn* txn = table::FindTxn(latched, record.txn);
  return txn != nullptr && txn->rank.restarts == record.key.restarts ? txn : nullptr;
}

// A later grant that conflicts shows that the transaction had ended, and that its host failed
// before it could delete the record.
bool IsSuperseded(const GraphLatched& latched, const PreparedLocks& record, SiteId site) {
  return std::ranges::any_of(record.holds, [&](const PreparedLocks::Hold& hold) {
    const table::Key key(latched.header(), site, hold.name);
    return !IsPermit(hold.mode) && table::Latched(latched, key.partition.latch, [&] {
      const Resource* resource = FindResource(latched, key);
      if (resource == nullptr) return false;
      for (const Request& other : Holders(latched, *resource)) {
        if (other.token > hold.token && latched[other.txn].id != record.txn &&
            Conflicts(hold.mode, other.mode())) {
          return true;
        }
      }
      return false;
    });
  });
}

// Those that the transaction lacks.
void RestoreHolds(const GraphLatched& latched, const Txn& txn, const PreparedLocks& record,
                  SiteId site) {
  std::set<std::tuple<std::string_view, Mode, Token>> held;
  for (const Request& hold : table::RequestsOf(latched, txn)) {
    const Resource& resource = latched[hold.resource];
    if (resource.site == site) held.emplace(resource.name(), hold.mode(), hold.token);
  }
  txn.graph.may_block_others = true;
  for (const PreparedLocks::Hold& hold : record.holds) {
    if (held.contains({hold.name, hold.mode, hold.token})) continue;
    const table::Key key(latched.header(), site, hold.name);
    table::Latched(latched, key.partition.latch, [&] {
      table::RestoreHold(latched, txn, key, {hold.mode, 1, hold.token, hold.since_us});
    });
  }
}

const Txn& AddGuest(const GraphLatched& latched, const PreparedLocks& record) {
  const Txn& txn = table::AddNamedTxn(
      latched, hosts::FreeProxyName(latched, record.name, record.host), nullptr, record.txn);
  const HostId host = hosts::FindHost(latched, record.host);
  if (host != kThisHost && table::HostAt(latched, host).space == record.space) {
    table::MakeProxy(latched, txn, host);
  } else {
    latched.Set(txn.remote.is_stand_in, true);
  }
  latched.Set(txn.rank.timestamp, record.key.timestamp);
  latched.Set(txn.rank.priority, record.key.priority);
  latched.Set(txn.rank.restarts, record.key.restarts);
  twophase::SetPhase(latched, txn, table::Phase::kInDoubt);
  latched.Commit();
  return txn;
}

// Returns null where the record says nothing about any transaction here.
const Txn* TakeIn(const GraphLatched& latched, const PreparedLocks& record, SiteId site,
                  bool is_orphan) {
  const Txn* txn = TxnOf(latched, record);
  if (IsOwn(latched, record)) {
    if (txn == nullptr || !IsPrepared(*txn) || !is_orphan) return nullptr;
    RestoreHolds(latched, *txn, record, site);
    if (txn->two_phase.phase == table::Phase::kInDoubt) twophase::RefuseWaiters(latched, *txn);
    return txn;
  }
  if (txn == nullptr) {
    if (!is_orphan || table::FindTxn(latched, record.txn) != nullptr) return nullptr;
    txn = &AddGuest(latched, record);
  }
  if (!hosts::IsProxy(*txn) && !txn->remote.is_stand_in) return nullptr;
  // Word that it has withdrawn them is on its way, or went with its host.
  if (!txn->waits.empty() && !is_orphan) return nullptr;
  while (const table::Wait* wait = table::WaitsOf(latched, *txn).Last()) {
    DropRequest(latched, latched[wait->request]);
  }
  if (!txn->two_phase.note) table::WriteBlob(latched, txn->two_phase.note, record.note);
  if (!IsPrepared(*txn)) twophase::SetPhase(latched, *txn, table::Phase::kPrepared);
  latched.Commit();
  if (is_orphan) {
    RestoreHolds(latched, *txn, record, site);
    twophase::LetGo(latched, *txn);
  }
  return txn;
}

}  // namespace

std::vector<PreparedLocks> RecordsOf(const GraphLatched& latched, const Txn& txn,
                                     std::string_view note) {
  const table::Host& here = table::HostAt(latched, kThisHost);
  std::map<SiteId, std::vector<PreparedLocks::Hold>> by_site;
  for (const Request& hold : table::RequestsOf(latched, txn)) {
    const Resource& resource = latched[hold.resource];
    if (hold.wait || !table::FailsOver(latched, resource.site)) continue;
    by_site[resource.site].push_back(
        {std::string(resource.name()), hold.mode(), hold.token, hold.since_us});
  }
  std::vector<PreparedLocks> records;
  records.reserve(by_site.size());
  for (auto& [site, holds] : by_site) {
    records.push_back({std::string(SiteName(latched, site)),
                       std::string(here.name.view()),
                       here.space,
                       here.membership,
                       txn.id,
                       std::string(txn.name.view()),
                       std::string(note),
                       {txn.rank.timestamp, txn.rank.priority, 0, 0, txn.rank.restarts},
                       std::move(holds)});
  }
  return records;
}

std::vector<std::string> OwnStaleRecords(const GraphLatched& latched, const View& view) {
  std::vector<std::string> keys;
  for (const auto& [key, record] : view.prepared) {
    if (!IsOwn(latched, record)) continue;
    const Txn* txn = TxnOf(latched, record);
    if (txn == nullptr || !(IsPrepared(*txn) || twophase::IsBeingRecorded(*txn)))
      keys.push_back(key);
  }
  return keys;
}

void DropOwnOldHolds(const GraphLatched& latched, const View& view, SiteId site) {
  std::set<TxnId> current;
  for (const auto& [key, record] : view.prepared) {
    if (IsOwn(latched, record) && view.MembershipOf(record.host) == record.membership &&
        TxnOf(latched, record) != nullptr) {
      current.insert(record.txn);
    }
  }
  for (const Txn& txn : table::AllTxns(latched)) {
    if (!IsPrepared(txn) || hosts::IsProxy(txn) || txn.remote.is_stand_in) continue;
    if (current.contains(txn.id)) continue;
    remote::DropRequestsAt(latched, txn, [site](SiteId at) { return at == site; });
  }
}

void PreparedKeeper::Follow(const GraphLatched& latched, const View& view, SiteId site, Due& due) {
  std::erase_if(seen_, [&](const std::string& key) { return !view.prepared.contains(key); });
  for (const auto& [key, record] : view.prepared) {
    if (record.site != SiteName(latched, site)) continue;
    const bool is_orphan = view.MembershipOf(record.host) != record.membership;
    if (seen_.contains(key)) {
      const Txn* txn = TxnOf(latched, record);
      if (txn == nullptr || !IsPrepared(*txn)) {
        due.to_delete.push_back(key);
        continue;
      }
      if (!is_orphan || txn->two_phase.phase == table::Phase::kInDoubt || IsOwn(latched, record))
        continue;
    }
    if (is_orphan && !seen_.contains(key) && IsSuperseded(latched, record, site)) {
      due.to_delete.push_back(key);
      continue;
    }
    const Txn* txn = TakeIn(latched, record, site, is_orphan);
    if (txn == nullptr) continue;
    seen_.insert(key);
    if (hosts::IsProxy(*txn)) due.to_watch.emplace_back(txn->remote.host, txn->id);
  }
}

void EvictFormerMembers(const GraphLatched& latched, const View& view) {
  HostSet members = 0;
  for (HostId id = 1; id < kMaxHosts; ++id) {
    const table::Host& host = table::HostAt(latched, id);
    const Revision now = view.MembershipOf(std::string(host.name.view()));
    if (now != 0 && host.membership == now) members |= HostSet{1} << id;
  }
  std::set<std::tuple<TxnId, std::uint32_t, std::string_view>> recorded;
  for (const auto& [key, record] : view.prepared) {
    recorded.emplace(record.txn, record.key.restarts, record.site);
  }
  for (const Txn& txn : table::NamedTxnsOf(latched, nullptr)) {
    const bool is_former = hosts::IsProxy(txn) && (members >> txn.remote.host & 1U) == 0;
    if (!is_former && !txn.remote.is_stand_in) continue;
    const TxnId id = txn.id;
    const bool was_open = !IsPrepared(txn);
    const std::uint32_t restarts = txn.rank.restarts;
    const bool evicted = remote::EvictGuest(latched, txn, [&](SiteId site) {
      return table::FailsOver(latched, site) &&
             (was_open || !recorded.contains({id, restarts, SiteName(latched, site)}));
    });
    if (evicted && was_open) latched.Count(Stat::kLeasesLost);
    latched.Commit();
  }
  for (HostId id = 1; id < kMaxHosts; ++id) {
    if ((members >> id & 1U) == 0) table::HostAt(latched, id).membership = 0;
  }
}

}  // namespace lockgraph::failover
