#include "failover/sites.h"

#include "deadlock/detection.h"
#include "lock/graph_latch.h"
#include "lock/sites.h"
#include "remote/requests.h"
#include "space/site_admin.h"
#include "table/txns.h"

namespace lockgraph::failover {
namespace {

void AdoptMirrorsAt(const GraphLatched& latched, const Txn& txn, SiteId site) {
  table::WithTxnLatch(latched, txn, [&] {
    for (const Request& request : table::RequestsOf(latched, txn)) {
      const Resource& resource = latched[request.resource];
      if (!request.mirror || resource.site != site) continue;
      table::Latched(latched, PartitionOf(latched.header(), resource).latch,
                     [&] { AdoptMirror(latched, request); });
    }
  });
  // It may be waiting for the home's first answer.
  if (txn.sleeper) latched.Wake(latched[txn.sleeper]);
}

}  // namespace

SiteId KnowSite(Session& session, std::string_view name) {
  if (LookUpSite(session, name) == kNoSite) {
    const durable::Durable durable(session.space->database(), session.interrupted());
    const auto is_free = [](const table::Site& site) {
      return site.state == table::SiteState::kAbsent;
    };
    if (LookUpSite(session, name) == kNoSite &&
        std::ranges::any_of(session.header().sites, is_free)) {
      const SiteId id = space::FreeSiteId(session, name);
      const table::Site site = {
          .state = table::SiteState::kRemote, .name = table::Label::Of(name), .fails_over = true};
      space::StoreSite(durable, id, site);
      durable.Commit();
      UnderGraphLatch(session,
                      [&](const GraphLatched& latched) { space::PublishSite(latched, id, site); });
    }
  }
  const SiteId id = LookUpSite(session, name);
  return id != kNoSite && FailsOver(session, id) ? id : kNoSite;
}

void PointAtHome(const GraphLatched& latched, SiteId id, HostId home, bool up) {
  table::Site site = SiteAt(latched, id);
  if (site.state != table::SiteState::kRemote || !site.fails_over) return;
  if (site.host == home && static_cast<bool>(site.up_there) == up) return;
  site.host = home;
  site.up_there = up;
  space::PublishSite(latched, id, site);
}

// A death halfway leaves the site remote, and the next agent goes on from there.
void Serve(const GraphLatched& latched, SiteId id) {
  for (const Txn& txn : table::AllTxns(latched)) {
    if (txn.remote.mirror_count != 0) AdoptMirrorsAt(latched, txn, id);
  }
  table::Site site = SiteAt(latched, id);
  site.state = table::SiteState::kUp;
  site.host = kThisHost;
  site.up_there = false;
  space::PublishSite(latched, id, site);
  deadlock::RecheckEveryWait(latched);
}

void ForgetSite(Session& session, SiteId site) {
  const std::string name(SiteName(session, site));
  UnderGraphLatch(session, [&](const GraphLatched& latched) {
    PointAtHome(latched, site, kThisHost, false);
    for (const table::Mirror& mirror : table::MirrorsAt(latched, kThisHost)) {
      const Request& request = latched[mirror.request];
      if (!request.wait || latched[request.resource].site != site) continue;
      remote::RefuseElsewhere(latched, request, Cause::kSiteDown,
                              Concat("site ", Quote(name), " has been removed"));
    }
  });
  try {
    space::RemoveSite(session, name, space::Removal::kByItsHost);
  } catch (const Error& error) {
    if (error.cause() != Cause::kInvalid) throw;
  }
}

}  // namespace lockgraph::failover
