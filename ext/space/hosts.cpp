#include "space/hosts.h"

#include "os/boot.h"
#include "space/far_edges.h"
#include "space/reaper.h"
#include "space/sites.h"
#include "table/txns.h"

namespace lockgraph::space {
namespace {

using table::SiteState;

constexpr Timestamp kStampStep = 256;

std::optional<std::string> StoredSetting(const Durable& durable, std::string_view key) {
  store::Statement row = durable.Prepare("SELECT value FROM settings WHERE key = ?");
  return row.With(key).Step() ? std::optional(std::string(row.Bytes(0))) : std::nullopt;
}

std::optional<std::int64_t> StoredNumber(const Durable& durable, std::string_view key) {
  const auto text = StoredSetting(durable, key);
  const auto number = text ? ParseInteger(*text) : std::nullopt;
  if (text && !number) durable.FailDamaged(Concat("its ", key, " is ", Quote(*text)));
  return number;
}

void SetHost(table::Actor& actor, HostId id, std::string_view name, std::uint64_t space) {
  const table::Host& host = HostAt(actor, id);
  actor.Set(host.name, decltype(host.name)::Of(name));
  actor.Set(host.space, space);
  actor.Commit();
}

// The side file that knew who was granted what is gone. The wait is noted, so that the next side
// file of the same boot does not begin it again.
void RestoreGrace(table::Actor& actor, const Durable& durable) {
  const auto lease_ms = StoredNumber(durable, "lease_ms");
  if (!lease_ms) return;
  std::int64_t until_ns =
      os::BootNs() + std::clamp<std::int64_t>(*lease_ms, 0, INT32_MAX) * os::kMillisecondNs;
  if (StoredSetting(durable, "grace_boot") == os::ReadBootId().text) {
    until_ns = std::min(until_ns, StoredNumber(durable, "grace_until_ns").value_or(until_ns));
  } else {
    durable.PutSetting("grace_boot", os::ReadBootId().text);
    durable.PutSetting("grace_until_ns", until_ns);
  }
  actor.header().cluster.grace_until_ns = until_ns;
}

// The longest that another host may still trust a lock of ours. Needs the graph latch.
std::int64_t OwedNs(Session& session) {
  std::int64_t until_ns = session.header().cluster.grace_until_ns;
  for (const Txn& txn : table::NamedTxnsOf(session, nullptr)) {
    if (IsProxy(txn) && txn.phase == table::Phase::kOpen) {
      until_ns = std::max(until_ns, HostAt(session, txn.host).keep_until_ns.load());
    }
  }
  return std::max<std::int64_t>(until_ns - os::BootNs(), 0);
}

}  // namespace

HostSet KnownHosts(const table::Actor& actor) {
  HostSet hosts = 0;
  for (HostId id = 1; id < kMaxHosts; ++id) {
    if (HostAt(actor, id).name.size != 0) hosts |= HostSet{1} << id;
  }
  return hosts;
}

HostSet TrustedHosts(const table::Actor& actor) {
  const std::int64_t now_ns = os::BootNs();
  HostSet hosts = 0;
  for (HostId id = 1; id < kMaxHosts; ++id) {
    if (HostAt(actor, id).trust_until_ns > now_ns) hosts |= HostSet{1} << id;
  }
  return hosts;
}

bool IsAvailable(const table::Actor& actor, SiteId site) {
  if (!IsRemote(actor, site)) return IsUp(actor, site);
  return SiteAt(actor, site).up_there && IsTrusted(actor, SiteAt(actor, site).host);
}

std::string NameOfHost(const table::Actor& actor, HostId host) {
  const std::string_view name = HostAt(actor, host).name.view();
  return name.empty() ? os::HostName() : std::string(name);
}

std::string QualifiedName(const table::Actor& actor, const Txn& txn) {
  return Concat(txn.name.view(), IsProxy(txn) ? "" : "@" + NameOfHost(actor, kThisHost));
}

bool HasAgent(Session& session) {
  const Slot* agent = session.Find(session.header().cluster.agent);
  return agent != nullptr && session.file().IsAlive(agent->process);
}

std::string DescribeSilence(Session& session, HostId host) {
  return Concat("host ", Quote(NameOfHost(session, host)), " cannot be reached",
                HasAgent(session) ? "" : ", as `lockgraph serve` is not running for this database");
}

std::uint64_t BeginServing(Session& session, std::string_view host, std::int64_t lease_ns) {
  const table::Cluster& cluster = session.header().cluster;
  ReapAll(session);
  const Durable durable(session.space->database(), session.interrupted());
  const std::int64_t space =
      StoredNumber(durable, "space").value_or(static_cast<std::int64_t>(os::RandomBits() >> 1));
  const std::int64_t owed_ns = UnderGraphLatch(session, [&] {
    if (const Slot* agent = session.Find(cluster.agent)) {
      Fail(Cause::kInvalid, "process ", agent->pid, " already serves this database, as host ",
           Quote(NameOfHost(session, kThisHost)));
    }
    if (FindHost(session, host) != kThisHost) {
      Fail(Cause::kInvalid, "this database knows ", Quote(host), " as another host");
    }
    session.Set(cluster.agent, session.RefOf(session.slot()));
    SetHost(session, kThisHost, host, static_cast<std::uint64_t>(space));
    cluster.lease_ns = lease_ns;
    // The last agent's channels went with it.
    for (const table::Host& other : cluster.hosts) {
      other.trust_until_ns = 0;
      ++other.breaks;
    }
    return OwedNs(session);
  });
  durable.PutSetting("space", space);
  durable.PutSetting("lease_ms", std::max(lease_ns, owed_ns) / os::kMillisecondNs);
  durable.Prepare("DELETE FROM settings WHERE key = 'grace_boot'").Step();
  durable.Commit();
  return static_cast<std::uint64_t>(space);
}

void EndServing(Session& session) {
  const Durable durable(session.space->database(), session.interrupted());
  if (UnderGraphLatch(session, [&] { return OwedNs(session); }) != 0) return;
  durable.Prepare("DELETE FROM settings WHERE key = 'lease_ms'").Step();
  durable.Commit();
}

void StampTimestamps(Session& session, std::uint8_t stamp) {
  const table::Header& header = session.header();
  UnderGraphLatch(session, [&] {
    // No timestamp is drawn or changed without the graph latch or a partition's.
    table::WithAllPartitions(session, [&] {
      header.timestamp_step = kStampStep;
      header.last_timestamp = (header.last_timestamp / kStampStep + 1) * kStampStep + stamp;
      std::multimap<Timestamp, const Txn*> by_age;
      for (const Txn& txn : table::AllTxns(session)) {
        if (!IsProxy(txn) && txn.timestamp != 0) by_age.emplace(txn.timestamp, &txn);
      }
      for (const auto& [age, txn] : by_age) {
        session.Set(txn->timestamp, NextTimestamp(header));
        session.Commit();
      }
    });
  });
}

void WitnessTimestamp(const table::Header& header, Timestamp seen) {
  const Timestamp ahead = seen / kStampStep - header.last_timestamp / kStampStep;
  if (ahead > 0 && seen < INT64_MAX / 4) header.last_timestamp += ahead * kStampStep;
}

HostId FindHost(const table::Actor& actor, std::string_view name) {
  for (HostId id = 1; id < kMaxHosts && !name.empty(); ++id) {
    if (HostAt(actor, id).name.view() == name) return id;
  }
  return kThisHost;
}

bool IsHostInUse(Session& session, HostId host) {
  return UnderGraphLatch(session, [&] {
    for (const table::Site& site : session.header().sites) {
      if (site.state == SiteState::kRemote && site.host == host) return true;
    }
    for (const Txn& txn : table::NamedTxnsOf(session, nullptr)) {
      if (txn.host == host) return true;
    }
    return false;
  });
}

HostId AdoptHost(Session& session, std::string_view name, std::uint64_t space) {
  HostId id = FindHost(session, name);
  if (id != kThisHost && HostAt(session, id).space == space &&
      HostAt(session, id).gateway != kNoSite) {
    return id;
  }
  const Durable durable(session.space->database(), session.interrupted());
  for (HostId free = 1; free < kMaxHosts && id == kThisHost; ++free) {
    if (HostAt(session, free).name.size == 0) id = free;
  }
  for (HostId idle = 1; idle < kMaxHosts && id == kThisHost; ++idle) {
    if (HostAt(session, idle).keep_until_ns < os::BootNs() && !IsHostInUse(session, idle) &&
        !UnderGraphLatch(session, [&] { return HasFarEdgesTo(session, idle); })) {
      id = idle;
    }
  }
  if (id == kThisHost) Fail(Cause::kLimit, "a cluster has at most ", int{kMaxHosts}, " hosts");
  const table::Host& host = HostAt(session, id);
  const std::string gateway_name = Concat("local@", name);
  const SiteId gateway = host.gateway != kNoSite ? host.gateway : FreeSiteId(session, gateway_name);
  durable.Prepare("INSERT OR REPLACE INTO hosts VALUES (?, ?, ?)")
      .With(std::int64_t{id}, name, static_cast<std::int64_t>(space))
      .Step();
  durable.Commit();
  UnderGraphLatch(session, [&] {
    SetHost(session, id, name, space);
    PublishSite(session, gateway, {SiteState::kGateway, id, true, table::Label::Of(gateway_name)});
    session.Set(host.gateway, gateway);
  });
  return id;
}

void AdoptSites(Session& session, HostId host, const std::map<std::string, bool>& sites) {
  std::map<std::string, bool> added = sites;
  std::vector<std::string> gone;
  UnderGraphLatch(session, [&] {
    for (const table::Site& site : session.header().sites) {
      if (!IsNamedSite(site)) continue;
      const std::string name(site.name.view());
      added.erase(name);
      if (site.host != host) continue;
      site.up_there = sites.contains(name) && sites.at(name);
      if (!sites.contains(name)) gone.push_back(name);
    }
  });
  for (const std::string& name : gone) {
    try {
      RemoveSite(session, name);
    } catch (const Error& error) {
      // It stays, as down, while it is the coordinator or somebody's request is there.
      if (error.cause() != Cause::kInvalid) throw;
    }
  }
  if (added.empty()) return;
  const Durable durable(session.space->database(), session.interrupted());
  for (const auto& [name, up] : added) {
    if (LookUpSite(session, name) != kNoSite) continue;
    const SiteId id = FreeSiteId(session, name);
    const table::Site site = {SiteState::kRemote, host, up, table::Label::Of(name)};
    // Published before the commit, so that all of them cost one sync. Nothing durable can refer to
    // them sooner, as that needs the file.
    StoreSite(durable, id, site);
    UnderGraphLatch(session, [&] { PublishSite(session, id, site); });
  }
  durable.Commit();
}

void RestoreHosts(table::Actor& actor, const Durable& durable) {
  store::Statement rows = durable.Prepare("SELECT id, name, space FROM hosts");
  while (rows.Step()) {
    const std::int64_t id = rows.Integer(0);
    const std::string_view name = rows.Bytes(1);
    if (id < 1 || id >= kMaxHosts || name.empty() || name.size() > kMaxHostBytes) {
      durable.FailDamaged(Concat("it has a host ", Quote(name), " with the number ", id));
    }
    SetHost(actor, static_cast<HostId>(id), name, static_cast<std::uint64_t>(rows.Integer(2)));
  }
  RestoreGrace(actor, durable);
}

}  // namespace lockgraph::space
