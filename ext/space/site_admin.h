#pragma once

// Adding, stopping and removing sites, in the durable file and the side file.

#include <string_view>

#include "durable/durable_file.h"
#include "lock/graph_latched.h"

namespace lockgraph::space {

// Each says whether it changed anything.
bool AddSite(Session& session, std::string_view name);
bool SetSiteUp(Session& session, std::string_view name, bool up);
void RemoveSite(Session& session, std::string_view name);

// For those who hold the durable file. The first raises `limit`.
SiteId FreeSiteId(const table::Actor& actor, std::string_view name);
void StoreSite(const durable::Durable& durable, SiteId id, const table::Site& site);
void PublishSite(const GraphLatched& latched, SiteId id, const table::Site& site);

void RestoreSites(table::Actor& actor, const durable::Durable& durable);

}  // namespace lockgraph::space
