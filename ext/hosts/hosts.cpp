#include "hosts/hosts.h"

#include "os/boot.h"
#include "table/txns.h"

namespace lockgraph::hosts {
namespace {

// The side file that knew who was granted what is gone. The wait is noted, so that the next side
// file of the same boot does not begin it again.
void RestoreGrace(table::Actor& actor, const durable::Durable& durable) {
  const auto lease_ms = durable::StoredNumber(durable, "lease_ms");
  if (!lease_ms) return;
  std::int64_t until_ns =
      os::BootNs() + std::clamp<std::int64_t>(*lease_ms, 0, INT32_MAX) * os::kMillisecondNs;
  if (durable::StoredSetting(durable, "grace_boot") == os::ReadBootId().text) {
    until_ns =
        std::min(until_ns, durable::StoredNumber(durable, "grace_until_ns").value_or(until_ns));
  } else {
    durable.PutSetting("grace_boot", os::ReadBootId().text);
    durable.PutSetting("grace_until_ns", until_ns);
  }
  actor.header().cluster.grace_until_ns = until_ns;
}

}  // namespace

HostSet KnownHosts(const table::Actor& actor) {
  HostSet hosts = 0;
  for (HostId id = 1; id < kMaxHosts; ++id) {
    if (HostAt(actor, id).name.size != 0) hosts |= HostSet{1} << id;
  }
  return hosts;
}

HostSet LeasedHosts(const table::Actor& actor) {
  const std::int64_t now_ns = os::BootNs();
  HostSet hosts = 0;
  for (HostId id = 1; id < kMaxHosts; ++id) {
    if (HostAt(actor, id).lease_until_ns > now_ns) hosts |= HostSet{1} << id;
  }
  return hosts;
}

bool IsAvailable(const table::Actor& actor, SiteId site) {
  if (FailsOver(actor, site) && !HasLease(actor, kThisHost)) return false;
  if (!IsRemote(actor, site)) return lock::IsUp(actor, site);
  return lock::SiteAt(actor, site).up_there && HasLease(actor, lock::SiteAt(actor, site).host);
}

std::string NameOfHost(const table::Actor& actor, HostId host) {
  const std::string_view name = HostAt(actor, host).name.view();
  return name.empty() ? os::HostName() : std::string(name);
}

std::string QualifiedName(const table::Actor& actor, const Txn& txn) {
  return Concat(txn.name.view(), IsProxy(txn) ? "" : "@" + NameOfHost(actor, kThisHost));
}

bool HasAgent(const GraphLatched& latched) {
  const Slot* agent = latched.Find(latched.header().cluster.agent);
  return agent != nullptr && latched.file().IsAlive(agent->process);
}

std::string DescribeSilence(const GraphLatched& latched, HostId host) {
  if (host == kThisHost) {
    return HasAgent(latched) ? "this host's agent is out of touch with etcd or with the other hosts"
                             : "`lockgraph serve --etcd` is not running for this database";
  }
  return Concat("host ", Quote(NameOfHost(latched, host)), " cannot be reached",
                HasAgent(latched) ? "" : ", as `lockgraph serve` is not running for this database");
}

HostId FindHost(const table::Actor& actor, std::string_view name) {
  for (HostId id = 1; id < kMaxHosts && !name.empty(); ++id) {
    if (HostAt(actor, id).name.view() == name) return id;
  }
  return kThisHost;
}

void RestoreHosts(table::Actor& actor, const durable::Durable& durable) {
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

SiteRef FindOwnSite(const table::Actor& actor, std::string_view name) {
  const SiteId id = lock::LookUpSite(actor, name);
  if (id != kNoSite && id != kLocalSite && !IsRemote(actor, id)) return {id, name};
  Fail(Cause::kSiteDown, "site ", Quote(name), " is no longer on host ",
       Quote(NameOfHost(actor, kThisHost)));
}

void FailSiteTaken(const table::Actor& actor, std::string_view name) {
  const SiteId id = lock::LookUpSite(actor, name);
  if (id != kNoSite && FailsOver(actor, id)) {
    Fail(Cause::kInvalid, "site ", Quote(name), " exists already, as a failover site");
  }
  Fail(Cause::kInvalid, "site ", Quote(name), id != kNoSite ? " lives" : " is being added",
       " on host ",
       Quote(NameOfHost(actor, id != kNoSite ? lock::SiteAt(actor, id).host : kThisHost)),
       " already, and every host can lock there");
}

void CheckMayGrant(const table::Actor& actor, SiteRef site) {
  if (FailsOver(actor, site.id)) {
    if (IsRemote(actor, site.id) || MayGrantAsHome(actor)) return;
    Fail(Cause::kSiteDown, "site ", Quote(site.name), " grants nothing here, as this host ",
         HasLease(actor, kThisHost) ? "has yet to reserve more tokens" : "has lost its lease",
         " in etcd");
  }
  const std::int64_t grace_until_ns = actor.header().cluster.grace_until_ns;
  if (grace_until_ns == 0 || IsRemote(actor, site.id)) return;
  if (const std::int64_t left_ns = grace_until_ns - os::BootNs(); left_ns > 0) {
    Fail(Cause::kSiteDown, "site ", Quote(site.name), " has restarted, and grants nothing for ",
         left_ns / os::kMillisecondNs + 1, " ms more, as other hosts may still trust their locks");
  }
}

void SetVersion(table::Actor& actor, HostId id, std::string_view version) {
  const table::Host& host = HostAt(actor, id);
  actor.Set(host.version, decltype(host.version)::Of(version));
  actor.Commit();
}

void SetHost(table::Actor& actor, HostId id, std::string_view name, std::uint64_t space) {
  const table::Host& host = HostAt(actor, id);
  actor.Set(host.name, decltype(host.name)::Of(name));
  actor.Set(host.space, space);
  actor.Commit();
}

}  // namespace lockgraph::hosts
