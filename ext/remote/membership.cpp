#include "remote/membership.h"

#include "hosts/hosts.h"
#include "lock/endings.h"
#include "lock/sites.h"
#include "table/txns.h"
#include "twophase/in_doubt.h"

namespace lockgraph::remote {
namespace {

SiteFilter FailoverSites(const GraphLatched& latched, bool wanted = true) {
  return [&latched, wanted](SiteId site) { return table::FailsOver(latched, site) == wanted; };
}

bool OutlivesChannel(const GraphLatched& latched, const Txn& proxy) {
  return table::HostAt(latched, proxy.remote.host).membership != 0 &&
         (!proxy.graph.followers.empty() || HasRequestAt(latched, proxy, FailoverSites(latched)));
}

}  // namespace

bool EndMembership(const GraphLatched& latched) {
  const table::Header& header = latched.header();
  for (const table::Site& site : header.sites) {
    if (!site.fails_over || !lock::IsNamedSite(site) || site.state == table::SiteState::kRemote)
      continue;
    table::WithAllPartitions(latched, [&] { latched.Set(site.state, table::SiteState::kRemote); });
    ++header.site_changes;
  }
  bool any =
      EvictOwnTxns(latched, FailoverSites(latched), hosts::DescribeSilence(latched, kThisHost));
  // Their own hosts will reclaim these at the next home.
  for (const Txn& txn : table::NamedTxnsOf(latched, nullptr)) {
    if (hosts::IsProxy(txn) || txn.remote.is_stand_in)
      any |= EvictGuest(latched, txn, FailoverSites(latched));
  }
  // One whose prepare fails is open again, and must then lose its locks like the others.
  const Txn* changing = table::FindTxn(latched, header.phase_change_txn.load());
  if (changing != nullptr && changing->two_phase.phase == table::Phase::kPreparing) return any;
  for (const table::Host& host : std::span(header.cluster.hosts).subspan(1)) host.membership = 0;
  table::HostAt(latched, kThisHost).membership = 0;
  return any;
}

bool EvictGuest(const GraphLatched& latched, const Txn& guest, const SiteFilter& is_lost) {
  if (!HasRequestAt(latched, guest, is_lost)) return false;
  DropRequestsAt(latched, guest, is_lost);
  if (guest.request_count == 0 && guest.graph.followers.empty() &&
      guest.id != latched.header().phase_change_txn) {
    RunCleanup(latched, guest, table::Cleanup::kEnd);
  }
  return true;
}

bool RestsOnMembership(const GraphLatched& latched, const Txn& proxy) {
  return OutlivesChannel(latched, proxy) &&
         !HasRequestAt(latched, proxy, FailoverSites(latched, false));
}

bool ExpireProxy(const GraphLatched& latched, const Txn& proxy) {
  auto& keep_until_ns = table::HostAt(latched, proxy.remote.host).keep_until_ns;
  const std::int64_t now_ns = os::BootNs();
  if (now_ns < keep_until_ns || RestsOnMembership(latched, proxy) ||
      !table::EndIfPast(keep_until_ns, now_ns)) {
    return false;
  }
  if (IsPrepared(proxy)) {
    twophase::LetGo(latched, proxy);
    return true;
  }
  if (proxy.request_count != 0) {
    NoteAbort(latched, proxy, Cause::kLeaseLost, "lost its locks here, as its host fell silent");
    latched.Count(Stat::kLeasesLost);
  }
  if (OutlivesChannel(latched, proxy)) {
    DropRequestsAt(latched, proxy, FailoverSites(latched, false));
  } else {
    RunCleanup(latched, proxy, table::Cleanup::kEnd);
  }
  return true;
}

}  // namespace lockgraph::remote
