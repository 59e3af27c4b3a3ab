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
inline std::string_view SiteName(const table::Actor& actor, SiteId id) {
  return SiteAt(actor, id).name.view();
}

// Raises `invalid` for a site that was never added. Needs no latch, so confirm it with CheckUp().
SiteRef FindSite(const table::Actor& actor, std::string_view name);

[[noreturn]] void FailSiteNotUp(const table::Actor& actor, SiteRef site);
// Needs the graph latch or a partition's.
inline void CheckUp(const table::Actor& actor, SiteRef site) {
  if (!IsUp(actor, site.id) || (site.id != kLocalSite && SiteName(actor, site.id) != site.name))
      [[unlikely]] {
    FailSiteNotUp(actor, site);
  }
}

// "'name'", with the site where that is not `local`.
std::string DescribeLock(const table::Actor& actor, SiteId site, std::string_view name);

// Each says whether it changed anything.
bool AddSite(Session& session, std::string_view name);
bool SetSiteUp(Session& session, std::string_view name, bool up);
void RemoveSite(Session& session, std::string_view name);

void RestoreSites(table::Actor& actor, const Durable& durable);

}  // namespace lockgraph::space
