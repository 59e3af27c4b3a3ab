#include "lock/sites.h"

#include "lock/hooks.h"

namespace lockgraph::lock {

SiteId LookUpSite(const table::Actor& actor, std::string_view name) {
  for (SiteId id = 0; id < kMaxSites; ++id) {
    if (IsNamedSite(SiteAt(actor, id)) && SiteName(actor, id) == name) return id;
  }
  return kNoSite;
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

void CheckAddedSite(const table::Actor& actor, SiteRef site) {
  if ((!IsUp(actor, site.id) && IsServedHere(actor, site.id)) ||
      SiteName(actor, site.id) != site.name) {
    FailSiteNotUp(actor, site);
  }
  hooks::CheckSite(actor, site);
}

}  // namespace lockgraph::lock
