#include "cluster/serving.h"

#include "dining/remote_edges.h"
#include "durable/durable_file.h"
#include "hosts/hosts.h"
#include "hosts/moves.h"
#include "lock/graph_latch.h"
#include "lock/reaper.h"
#include "lock/sites.h"
#include "os/boot.h"
#include "space/site_admin.h"
#include "table/txns.h"

namespace lockgraph::cluster {
namespace {

using table::HostAt;
using table::SiteState;

constexpr Timestamp kStampStep = 256;

// The longest that another host may still rely on a lock of ours.
std::int64_t OwedNs(const GraphLatched& latched) {
  std::int64_t until_ns = latched.header().cluster.grace_until_ns;
  for (const Txn& txn : table::NamedTxnsOf(latched, nullptr)) {
    if (hosts::IsProxy(txn) && txn.two_phase.phase == table::Phase::kOpen) {
      until_ns = std::max(until_ns, HostAt(latched, txn.remote.host).keep_until_ns.load());
    }
  }
  return std::max<std::int64_t>(until_ns - os::BootNs(), 0);
}

}  // namespace

std::uint64_t BeginServing(Session& session, std::string_view host, std::int64_t lease_ns) {
  const table::Cluster& cluster = session.header().cluster;
  ReapAll(session);
  const durable::Durable durable(session.space->database(), session.interrupted());
  const std::int64_t space = durable::StoredNumber(durable, "space")
                                 .value_or(static_cast<std::int64_t>(os::RandomBits() >> 1));
  const std::int64_t owed_ns = UnderGraphLatch(session, [&](const GraphLatched& latched) {
    if (const Slot* agent = session.Find(cluster.agent)) {
      Fail(Cause::kInvalid, "process ", agent->pid, " already serves this database, as host ",
           Quote(hosts::NameOfHost(session, kThisHost)));
    }
    if (hosts::FindHost(session, host) != kThisHost) {
      Fail(Cause::kInvalid, "this database knows ", Quote(host), " as another host");
    }
    session.Set(cluster.agent, session.RefOf(session.slot()));
    hosts::SetHost(session, kThisHost, host, static_cast<std::uint64_t>(space));
    hosts::SetVersion(session, kThisHost, LOCKGRAPH_VERSION);
    HostAt(session, kThisHost).up_since_us = os::WallUs();
    cluster.lease_ns = lease_ns;
    // The last agent's channels went with it. Its membership in etcd did not.
    for (const table::Host& other : cluster.hosts) {
      if (&other != &HostAt(session, kThisHost)) other.lease_until_ns = 0;
      ++other.breaks;
    }
    return OwedNs(latched);
  });
  durable.PutSetting("space", space);
  durable.PutSetting("lease_ms", std::max(lease_ns, owed_ns) / os::kMillisecondNs);
  durable.Prepare("DELETE FROM settings WHERE key = 'grace_boot'").Step();
  durable.Commit();
  return static_cast<std::uint64_t>(space);
}

void EndServing(Session& session) {
  HostAt(session, kThisHost).down_since_us = os::WallUs();
  const durable::Durable durable(session.space->database(), session.interrupted());
  if (UnderGraphLatch(session, [&](const GraphLatched& latched) { return OwedNs(latched); }) != 0)
    return;
  durable.Prepare("DELETE FROM settings WHERE key = 'lease_ms'").Step();
  durable.Commit();
}

void StampTimestamps(Session& session, std::uint8_t stamp) {
  const table::Header& header = session.header();
  UnderGraphLatch(session, [&](const GraphLatched& latched) {
    // No timestamp is drawn or changed without the graph latch or a partition's.
    table::WithAllPartitions(latched, [&] {
      header.timestamp_step = kStampStep;
      header.last_timestamp = (header.last_timestamp / kStampStep + 1) * kStampStep + stamp;
      std::multimap<Timestamp, const Txn*> by_age;
      for (const Txn& txn : table::AllTxns(latched)) {
        if (!hosts::IsProxy(txn) && txn.rank.timestamp != 0)
          by_age.emplace(txn.rank.timestamp, &txn);
      }
      for (const auto& [age, txn] : by_age) {
        session.Set(txn->rank.timestamp, NextTimestamp(header));
        session.Commit();
      }
    });
  });
}

void WitnessTimestamp(const table::Header& header, Timestamp seen) {
  const Timestamp ahead = seen / kStampStep - header.last_timestamp / kStampStep;
  if (ahead > 0 && seen < INT64_MAX / 4) header.last_timestamp += ahead * kStampStep;
}

bool IsHostInUse(Session& session, HostId host) {
  return UnderGraphLatch(session, [&](const GraphLatched& latched) {
    for (const table::Site& site : session.header().sites) {
      if (site.state == SiteState::kRemote && site.host == host && !site.fails_over) return true;
    }
    for (const Txn& txn : table::NamedTxnsOf(latched, nullptr)) {
      if (txn.remote.host == host) return true;
    }
    return false;
  });
}

HostId AdoptHost(Session& session, std::string_view name, std::uint64_t space) {
  HostId id = hosts::FindHost(session, name);
  if (id != kThisHost && HostAt(session, id).space == space &&
      HostAt(session, id).gateway != kNoSite) {
    return id;
  }
  const durable::Durable durable(session.space->database(), session.interrupted());
  for (HostId free = 1; free < kMaxHosts && id == kThisHost; ++free) {
    if (HostAt(session, free).name.size == 0) id = free;
  }
  for (HostId idle = 1; idle < kMaxHosts && id == kThisHost; ++idle) {
    if (HostAt(session, idle).keep_until_ns < os::BootNs() && !IsHostInUse(session, idle) &&
        !UnderGraphLatch(session, [&](const GraphLatched& latched) {
          return dining::HasRemoteEdgesTo(latched, idle);
        })) {
      id = idle;
    }
  }
  if (id == kThisHost) Fail(Cause::kLimit, "a cluster has at most ", int{kMaxHosts}, " hosts");
  const table::Host& host = HostAt(session, id);
  const std::string gateway_name = Concat("local@", name);
  const SiteId gateway =
      host.gateway != kNoSite ? host.gateway : space::FreeSiteId(session, gateway_name);
  durable.Prepare("INSERT OR REPLACE INTO hosts VALUES (?, ?, ?)")
      .With(std::int64_t{id}, name, static_cast<std::int64_t>(space))
      .Step();
  durable.Commit();
  UnderGraphLatch(session, [&](const GraphLatched& latched) {
    hosts::SetHost(session, id, name, space);
    space::PublishSite(latched, gateway,
                       {SiteState::kGateway, id, true, table::Label::Of(gateway_name)});
    session.Set(host.gateway, gateway);
  });
  return id;
}

void AdoptSites(Session& session, HostId host, const std::map<std::string, bool>& sites) {
  std::map<std::string, bool> added = sites;
  std::vector<std::string> gone;
  UnderGraphLatch(session, [&](const GraphLatched& /*latched*/) {
    for (const table::Site& site : session.header().sites) {
      if (!lock::IsNamedSite(site)) continue;
      const std::string name(site.name.view());
      added.erase(name);
      if (site.host != host || site.fails_over) continue;
      site.up_there = sites.contains(name) && sites.at(name);
      if (!sites.contains(name)) gone.push_back(name);
    }
  });
  for (const std::string& name : gone) {
    try {
      space::RemoveSite(session, name, space::Removal::kByItsHost);
    } catch (const Error& error) {
      // It stays, as down, while it is the coordinator or somebody's request is there.
      if (error.cause() != Cause::kInvalid) throw;
    }
  }
  if (added.empty()) return;
  const durable::Durable durable(session.space->database(), session.interrupted());
  for (const auto& [name, up] : added) {
    if (LookUpSite(session, name) != kNoSite) continue;
    const SiteId id = space::FreeSiteId(session, name);
    const table::Site site = {SiteState::kRemote, host, up, table::Label::Of(name)};
    // Published before the commit, so that all of them cost one sync. Nothing durable can refer to
    // them sooner, as that needs the file.
    space::StoreSite(durable, id, site);
    hosts::ForgetMove(durable, name, HostAt(session, host).space);
    UnderGraphLatch(session,
                    [&](const GraphLatched& latched) { space::PublishSite(latched, id, site); });
  }
  durable.Commit();
}

}  // namespace lockgraph::cluster
