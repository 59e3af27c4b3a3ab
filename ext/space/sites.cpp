#include "space/sites.h"

#include "space/detection.h"
#include "space/dining.h"
#include "space/errands.h"
#include "space/hosts.h"
#include "space/reaper.h"
#include "table/queues.h"

namespace lockgraph::space {
namespace {

using table::SiteState;

void RefuseIfRemote(const table::Actor& actor, SiteId id, std::string_view what) {
  if (!IsRemote(actor, id)) return;
  Fail(Cause::kInvalid, "site ", Quote(SiteName(actor, id)), " lives on host ",
       Quote(NameOfHost(actor, SiteAt(actor, id).host)), ", so ", what, " it there");
}

// Once this has returned, the hosts within reach know.
void AnnounceSites(Session& session) { session.hosts_to_await |= TrustedHosts(session); }

void ClaimSite(Session& session, std::string_view name) {
  const HostSet hosts = TrustedHosts(session);
  if (hosts == 0 || LookUpSite(session, name) != kNoSite) return;
  const wire::Question claim = {.topic = wire::Topic::kClaim, .site = std::string(name)};
  for (const auto& [host, reply] : AskHosts(session, hosts, claim)) {
    if (reply.cause != Cause::kNone) Fail(reply.cause, Printable(reply.bytes));
  }
}

// Needs every latch.
void CheckNoLocksAt(Session& session, SiteRef site) {
  for (const table::Partition& partition : session.header().partitions) {
    table::ResourcesOf(session, partition).ForEach([&](const Resource& resource) {
      if (resource.site != site.id) return;
      const Request& first =
          session[resource.holders.empty() ? resource.waiters.first : resource.holders.first];
      Fail(Cause::kInvalid, "site ", Quote(site.name), " cannot be removed while ",
           Printable(session[first.txn].name.view()), first.wait ? " waits for " : " holds ",
           Quote(resource.name()), " there");
    });
  }
}

}  // namespace

SiteId LookUpSite(const table::Actor& actor, std::string_view name) {
  for (SiteId id = 0; id < kMaxSites; ++id) {
    if (IsNamedSite(SiteAt(actor, id)) && SiteName(actor, id) == name) return id;
  }
  return kNoSite;
}

SiteId FreeSiteId(const table::Actor& actor, std::string_view name) {
  for (SiteId id = 0; id < kMaxSites; ++id) {
    if (SiteAt(actor, id).state == SiteState::kAbsent) return id;
  }
  Fail(Cause::kLimit, "cannot add site ", Quote(name), ": a space has at most ", kMaxSites);
}

void StoreSite(const Durable& durable, SiteId id, const table::Site& site) {
  durable.Prepare("INSERT OR REPLACE INTO sites VALUES (?, ?, ?, ?)")
      .With(std::int64_t{id}, site.name.view(), std::int64_t{site.state == SiteState::kUp ? 1 : 0},
            std::int64_t{site.host})
      .Step();
}

void PublishSite(Session& session, SiteId id, const table::Site& site) {
  table::WithAllPartitions(session, [&] { session.Set(SiteAt(session, id), site); });
  ++session.header().site_changes;
}

SiteRef FindOwnSite(const table::Actor& actor, std::string_view name) {
  const SiteId id = LookUpSite(actor, name);
  if (id != kNoSite && id != kLocalSite && !IsRemote(actor, id)) return {id, name};
  Fail(Cause::kSiteDown, "site ", Quote(name), " is no longer on host ",
       Quote(NameOfHost(actor, kThisHost)));
}

void FailSiteTaken(const table::Actor& actor, std::string_view name) {
  const SiteId id = LookUpSite(actor, name);
  Fail(Cause::kInvalid, "site ", Quote(name), id != kNoSite ? " lives" : " is being added",
       " on host ", Quote(NameOfHost(actor, id != kNoSite ? SiteAt(actor, id).host : kThisHost)),
       " already, and every host can lock there");
}

void CheckAddedSite(const table::Actor& actor, SiteRef site) {
  const bool remote = IsRemote(actor, site.id);
  if ((!IsUp(actor, site.id) && !remote) || SiteName(actor, site.id) != site.name) {
    FailSiteNotUp(actor, site);
  }
  const std::int64_t grace_until_ns = actor.header().cluster.grace_until_ns;
  if (grace_until_ns == 0 || remote) return;
  if (const std::int64_t left_ns = grace_until_ns - os::BootNs(); left_ns > 0) {
    Fail(Cause::kSiteDown, "site ", Quote(site.name), " has restarted, and grants nothing for ",
         left_ns / os::kMillisecondNs + 1, " ms more, as other hosts may still trust their locks");
  }
}

SiteRef FindSite(const table::Actor& actor, std::string_view name) {
  const SiteId id = LookUpSite(actor, name);
  if (id != kNoSite) return {id, name};
  for (SiteId other = 0; other < kMaxSites; ++other) {
    if (IsNamedSite(SiteAt(actor, other)) && SameWord(name, SiteName(actor, other))) {
      Fail(Cause::kInvalid, "there is no site ", Quote(name), "; site names are exact, and ",
           Quote(SiteName(actor, other)), " is one");
    }
  }
  Fail(Cause::kInvalid, "there is no site ", Quote(name), "; add it with lock_add_site()");
}

void FailSiteNotUp(const table::Actor& actor, SiteRef site) {
  if (FindSite(actor, site.name).id != site.id) {
    Fail(Cause::kSiteDown, "site ", Quote(site.name), " was removed during the call");
  }
  Fail(Cause::kSiteDown, "site ", Quote(site.name),
       " is stopped; lock_start_site() brings it back");
}

std::string DescribeLock(const table::Actor& actor, SiteId site, std::string_view name) {
  if (site == kLocalSite) return Quote(name);
  return Concat(Quote(name), " at site ", Quote(SiteName(actor, site)));
}

bool AddSite(Session& session, std::string_view name) {
  ClaimSite(session, name);
  const Durable durable(session.space->database(), session.interrupted());
  const SiteId known = UnderGraphLatch(session, [&] { return LookUpSite(session, name); });
  if (IsRemote(session, known)) FailSiteTaken(session, name);
  if (known != kNoSite) return false;
  const SiteId id = FreeSiteId(session, name);
  const table::Site site = {.state = SiteState::kUp, .name = table::Label::Of(name)};
  StoreSite(durable, id, site);
  durable.Commit();
  UnderGraphLatch(session, [&] { PublishSite(session, id, site); });
  AnnounceSites(session);
  return true;
}

bool SetSiteUp(Session& session, std::string_view name, bool up) {
  const Durable durable(session.space->database(), session.interrupted());
  const SiteId id = UnderGraphLatch(session, [&] { return FindSite(session, name).id; });
  RefuseIfRemote(session, id, up ? "start" : "stop");
  const table::Site site = {.state = up ? SiteState::kUp : SiteState::kDown,
                            .name = table::Label::Of(name)};
  StoreSite(durable, id, site);
  durable.Commit();
  AnnounceSites(session);
  return UnderGraphLatch(session, [&] {
    if (IsUp(session, id) == up) return false;
    PublishSite(session, id, site);
    // A stop can move the coordinator, and a start lets grants and detection go on.
    RecheckEveryWait(session);
    return true;
  });
}

void RemoveSite(Session& session, std::string_view name) {
  ReapAll(session);
  const Durable durable(session.space->database(), session.interrupted());
  SiteRef site;
  table::Site before;
  // The side file goes first here, as only it can tell that the site is empty and keep it so.
  UnderGraphLatch(session, [&] {
    site = FindSite(session, name);
    if (site.id == kLocalSite) Fail(Cause::kInvalid, "site 'local' cannot be removed");
    if (site.id == session.header().settings.coordinator) {
      Fail(Cause::kInvalid, "site ", Quote(name), " is the coordinator; first run ",
           "lock_config('coordinator', 'auto')");
    }
    CheckNobodySitsAt(session, site);
    before = SiteAt(session, site.id);
    // The site of a host that is lost for good can be forgotten.
    if (!IsAgent(session) && IsTrusted(session, before.host))
      RefuseIfRemote(session, site.id, "remove");
    table::WithAllPartitions(session, [&] {
      CheckNoLocksAt(session, site);
      session.Set(SiteAt(session, site.id).state, SiteState::kAbsent);
    });
    ++session.header().site_changes;
  });
  try {
    durable.Prepare("DELETE FROM sites WHERE name = ?").With(name).Step();
    durable.Commit();
  } catch (...) {
    UnderGraphLatch(session, [&] { PublishSite(session, site.id, before); });
    throw;
  }
  AnnounceSites(session);
}

void RestoreSites(table::Actor& actor, const Durable& durable) {
  store::Statement rows = durable.Prepare("SELECT id, name, up, host FROM sites");
  while (rows.Step()) {
    const std::int64_t id = rows.Integer(0);
    const std::string_view name = rows.Bytes(1);
    const auto host = static_cast<HostId>(rows.Integer(3));
    const bool remote = rows.Integer(3) != kThisHost;
    if (remote && (id == kLocalSite || host != rows.Integer(3) || host >= kMaxHosts ||
                   HostAt(actor, host).name.size == 0)) {
      durable.FailDamaged(Concat("its site ", Quote(name), " is on no host"));
    }
    if (id < 0 || id >= kMaxSites || name.empty() || name.size() > kMaxLabelBytes ||
        (id == kLocalSite) != (name == "local")) {
      durable.FailDamaged(Concat("it has a site ", Quote(name), " with the number ", id));
    }
    const SiteState state = rows.Integer(2) != 0 ? SiteState::kUp : SiteState::kDown;
    actor.Set(SiteAt(actor, static_cast<SiteId>(id)),
              {remote ? SiteState::kRemote : state, host, false, table::Label::Of(name)});
    actor.Commit();
  }
}

}  // namespace lockgraph::space
