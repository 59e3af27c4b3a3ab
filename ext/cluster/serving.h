#pragma once

// What the agent records in its space: that it serves, and the hosts and sites that it learns of.

#include <cstdint>
#include <map>
#include <string>
#include <string_view>

#include "lock/session.h"

namespace lockgraph::cluster {

// Raises `invalid` where the space has an agent. Returns a number drawn once for the database.
std::uint64_t BeginServing(Session& session, std::string_view host, std::int64_t lease_ns);
void EndServing(Session& session);

// From now on timestamps end in this byte. Transactions get new ones, in their old order.
void StampTimestamps(Session& session, std::uint8_t stamp);
// Makes later timestamps younger than one from another host.
void WitnessTimestamp(const table::Header& header, Timestamp seen);

// Whether it has sites or locks here, so that its name cannot go to another database.
bool IsHostInUse(Session& session, HostId host);
// Raises `limit` where there is no room.
HostId AdoptHost(Session& session, std::string_view name, std::uint64_t space);
// These are now all of the host's sites, each up or not. It does not get a name that is taken.
void AdoptSites(Session& session, HostId host, const std::map<std::string, bool>& sites);

}  // namespace lockgraph::cluster
