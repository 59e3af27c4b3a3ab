#include "space/sites.h"

#include "space/detection.h"
#include "space/dining.h"
#include "space/reaper.h"
#include "table/queues.h"

namespace lockgraph::space {
namespace {

using table::SiteState;

SiteId LookUpSite(const table::Actor& actor, std::string_view name) {
  for (SiteId id = 0; id < kMaxSites; ++id) {
    if (SiteAt(actor, id).state != SiteState::kAbsent && SiteName(actor, id) == name) return id;
  }
  return kNoSite;
}

void StoreSite(const Durable& durable, SiteId id, std::string_view name, bool up) {
  durable.Prepare("INSERT OR REPLACE INTO sites VALUES (?, ?, ?)")
      .With(std::int64_t{id}, name, std::int64_t{up ? 1 : 0})
      .Step();
}

// Needs the graph latch.
void PublishSite(Session& session, SiteId id, std::string_view name, SiteState state) {
  table::WithAllPartitions(session, [&] {
    session.Set(SiteAt(session, id), {state, table::Label::Of(name)});
  });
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

SiteRef FindSite(const table::Actor& actor, std::string_view name) {
  const SiteId id = LookUpSite(actor, name);
  if (id != kNoSite) return {id, name};
  for (SiteId other = 0; other < kMaxSites; ++other) {
    if (SiteAt(actor, other).state != SiteState::kAbsent &&
        SameWord(name, SiteName(actor, other))) {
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
  const Durable durable(session.space->database(), session.interrupted());
  SiteId id = 0;
  const bool exists = UnderGraphLatch(session, [&] {
    while (id < kMaxSites && SiteAt(session, id).state != SiteState::kAbsent) ++id;
    return LookUpSite(session, name) != kNoSite;
  });
  if (exists) return false;
  if (id == kMaxSites) {
    Fail(Cause::kLimit, "cannot add site ", Quote(name), ": a space has at most ", kMaxSites);
  }
  StoreSite(durable, id, name, true);
  durable.Commit();
  UnderGraphLatch(session, [&] { PublishSite(session, id, name, SiteState::kUp); });
  return true;
}

bool SetSiteUp(Session& session, std::string_view name, bool up) {
  const Durable durable(session.space->database(), session.interrupted());
  const SiteId id = UnderGraphLatch(session, [&] { return FindSite(session, name).id; });
  StoreSite(durable, id, name, up);
  durable.Commit();
  return UnderGraphLatch(session, [&] {
    if (IsUp(session, id) == up) return false;
    PublishSite(session, id, name, up ? SiteState::kUp : SiteState::kDown);
    // A stop can move the coordinator, and a start lets grants and detection go on.
    RecheckEveryWait(session);
    return true;
  });
}

void RemoveSite(Session& session, std::string_view name) {
  ReapAll(session);
  const Durable durable(session.space->database(), session.interrupted());
  SiteRef site;
  SiteState state = SiteState::kUp;
  // The side file goes first here, as only it can tell that the site is empty and keep it so.
  UnderGraphLatch(session, [&] {
    site = FindSite(session, name);
    if (site.id == kLocalSite) Fail(Cause::kInvalid, "site 'local' cannot be removed");
    if (site.id == session.header().settings.coordinator) {
      Fail(Cause::kInvalid, "site ", Quote(name), " is the coordinator; first run ",
           "lock_config('coordinator', 'auto')");
    }
    CheckNobodySitsAt(session, site);
    state = SiteAt(session, site.id).state;
    table::WithAllPartitions(session, [&] {
      CheckNoLocksAt(session, site);
      session.Set(SiteAt(session, site.id).state, SiteState::kAbsent);
    });
  });
  try {
    durable.Prepare("DELETE FROM sites WHERE name = ?").With(name).Step();
    durable.Commit();
  } catch (...) {
    UnderGraphLatch(session, [&] { PublishSite(session, site.id, name, state); });
    throw;
  }
}

void RestoreSites(table::Actor& actor, const Durable& durable) {
  store::Statement rows = durable.Prepare("SELECT id, name, up FROM sites");
  while (rows.Step()) {
    const std::int64_t id = rows.Integer(0);
    const std::string_view name = rows.Bytes(1);
    if (id < 0 || id >= kMaxSites || name.empty() || name.size() > kMaxLabelBytes ||
        (id == kLocalSite) != (name == "local")) {
      durable.FailDamaged(Concat("it has a site ", Quote(name), " with the number ", id));
    }
    actor.Set(SiteAt(actor, static_cast<SiteId>(id)),
              {rows.Integer(2) != 0 ? SiteState::kUp : SiteState::kDown, table::Label::Of(name)});
    actor.Commit();
  }
}

}  // namespace lockgraph::space
