#pragma once

#include <string>
#include <string_view>

#include "lock/session.h"

namespace lockgraph::lock {

inline const table::Site& SiteAt(const table::Actor& actor, SiteId id) {
  return actor.header().sites[id % kMaxSites];
}
inline bool IsUp(const table::Actor& actor, SiteId id) {
  return id < kMaxSites && SiteAt(actor, id).state == table::SiteState::kUp;
}
// Up or stopped. Requests at any other site are forwarded; see hooks.h.
inline bool IsServedHere(const table::Actor& actor, SiteId id) {
  return id >= kMaxSites || SiteAt(actor, id).state < table::SiteState::kRemote;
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

// kNoSite where there is none.
SiteId LookUpSite(const table::Actor& actor, std::string_view name);

[[noreturn]] void FailSiteNotUp(const table::Actor& actor, SiteRef site);
[[gnu::noinline]] void CheckAddedSite(const table::Actor& actor, SiteRef site);
// Needs the graph latch or a partition's. A site that is not served here passes.
inline void CheckUp(const table::Actor& actor, SiteRef site) {
  if (site.id != kLocalSite || !IsUp(actor, kLocalSite)) CheckAddedSite(actor, site);
}

// "'name'", with the site where that is not `local`.
std::string DescribeLock(const table::Actor& actor, SiteId site, std::string_view name);

}  // namespace lockgraph::lock
