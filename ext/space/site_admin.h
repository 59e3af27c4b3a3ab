#pragma once

// Adding, stopping and removing sites, in the durable file and the side file.

#include <string_view>

#include "durable/durable_file.h"
#include "lock/graph_latched.h"

namespace lockgraph::space {

// Each says whether it changed anything.
bool AddSite(Session& session, std::string_view name);
bool AddFailoverSite(Session& session, std::string_view name);
bool SetSiteUp(Session& session, std::string_view name, bool up);
// Another host's site is taken from it for good, unless that host has removed the site itself.
enum class Removal : std::uint8_t { kOnRequest, kByItsHost };
void RemoveSite(Session& session, std::string_view name, Removal removal = Removal::kOnRequest);
// For a site that has been moved to another host: stops it, and takes its locks from this host's
// transactions.
void FenceSite(Session& session, std::string_view name);

// Raises `invalid` where anything holds, waits or is set up there, and else gives it the
// state `closed`. The transactions that are gone must have been reaped.
void CloseIfUnused(const GraphLatched& latched, SiteRef site, table::SiteState closed);

// For those who hold the durable file. The first raises `limit`.
SiteId FreeSiteId(const table::Actor& actor, std::string_view name);
void StoreSite(const durable::Durable& durable, SiteId id, const table::Site& site);
void PublishSite(const GraphLatched& latched, SiteId id, const table::Site& site);

void RestoreSites(table::Actor& actor, const durable::Durable& durable);

}  // namespace lockgraph::space
