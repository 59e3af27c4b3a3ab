#pragma once

#include <string>
#include <string_view>

#include "space/durable.h"
#include "space/session.h"

namespace lockgraph::space {

inline const table::Site& SiteAt(const table::Actor& actor, SiteId id) {
  return actor.header().sites[id % kMaxSites];
}
inline bool IsUp(const table::Actor& actor, SiteId id) {
  return id < kMaxSites && SiteAt(actor, id).state == table::SiteState::kUp;
}
inline bool IsRemote(const table::Actor& actor, SiteId id) {
  return id < kMaxSites && SiteAt(actor, id).state >= table::SiteState::kRemote;
}
// Whether users can name it.
inline bool IsNamedSite(const table::Site& site) {
  return site.state != table::SiteState::kAbsent && site.state != table::SiteState::kGateway;
}
inline std::string_view SiteName(const table::Actor& actor, SiteId id) {
  return SiteAt(actor, id).name.view();
}

// Raises `invalid` for a site that was never added. Needs no latch, so confirm it with CheckUp().
SiteRef FindSite(const table::Actor& actor, std::string_view name);

// The same, where another host asks, which can reach only the sites that were added here.
SiteRef FindOwnSite(const table::Actor& actor, std::string_view name);
// kNoSite where there is none.
SiteId LookUpSite(const table::Actor& actor, std::string_view name);

[[noreturn]] void FailSiteNotUp(const table::Actor& actor, SiteRef site);
[[noreturn]] void FailSiteTaken(const table::Actor& actor, std::string_view name);
[[gnu::noinline]] void CheckAddedSite(const table::Actor& actor, SiteRef site);
// Needs the graph latch or a partition's. A site on another host passes, as only that host knows.
inline void CheckUp(const table::Actor& actor, SiteRef site) {
  if (site.id != kLocalSite || !IsUp(actor, kLocalSite)) CheckAddedSite(actor, site);
}

// "'name'", with the site where that is not `local`.
std::string DescribeLock(const table::Actor& actor, SiteId site, std::string_view name);

// Each says whether it changed anything.
bool AddSite(Session& session, std::string_view name);
bool SetSiteUp(Session& session, std::string_view name, bool up);
void RemoveSite(Session& session, std::string_view name);

// For those who hold the durable file. The first raises `limit`, and the last needs the graph
// latch.
SiteId FreeSiteId(const table::Actor& actor, std::string_view name);
void StoreSite(const Durable& durable, SiteId id, const table::Site& site);
void PublishSite(Session& session, SiteId id, const table::Site& site);

void RestoreSites(table::Actor& actor, const Durable& durable);

}  // namespace lockgraph::space
