#pragma once

// What a space knows of other hosts and their sites. It is durable, so that a name stays taken
// while its host is away.

#include <map>
#include <string>
#include <string_view>

#include "space/durable.h"
#include "space/session.h"
#include "table/mirrors.h"

namespace lockgraph::space {

using table::HostAt;

inline bool IsProxy(const Txn& txn) { return txn.host != kThisHost; }
inline bool IsAgent(const Session& session) { return session.agent != nullptr; }
// Whether a cycle could pass through other hosts.
inline bool IsTied(const Session& session) { return session.header().cluster.ties != 0; }

inline bool IsTrusted(const table::Actor& actor, HostId host) {
  return HostAt(actor, host).trust_until_ns > os::BootNs();
}
HostSet KnownHosts(const table::Actor& actor);
HostSet TrustedHosts(const table::Actor& actor);
// Whether this host's site is up, or another's is up and within reach.
bool IsAvailable(const table::Actor& actor, SiteId site);

// This host goes by the machine's name until an agent has named it.
std::string NameOfHost(const table::Actor& actor, HostId host);
// `name@host`, which is unique in the cluster.
std::string QualifiedName(const table::Actor& actor, const Txn& txn);

// Both need the graph latch.
bool HasAgent(Session& session);
// "host 'b' cannot be reached", with the reason where it is known.
std::string DescribeSilence(Session& session, HostId host);

// The rest is for the agent, and no latch may be held.

// Raises `invalid` where the space has an agent. Returns a number drawn once for the database.
std::uint64_t BeginServing(Session& session, std::string_view host, std::int64_t lease_ns);
void EndServing(Session& session);

// From now on timestamps end in this byte. Transactions get new ones, in their old order.
void StampTimestamps(Session& session, std::uint8_t stamp);
// Makes later timestamps younger than one from another host.
void WitnessTimestamp(const table::Header& header, Timestamp seen);

// kThisHost where there is none.
HostId FindHost(const table::Actor& actor, std::string_view name);
// Whether it has sites or locks here, so that its name cannot go to another database.
bool IsHostInUse(Session& session, HostId host);
// Raises `limit` where there is no room.
HostId AdoptHost(Session& session, std::string_view name, std::uint64_t space);
// These are now all of the host's sites, each up or not. It does not get a name that is taken.
void AdoptSites(Session& session, HostId host, const std::map<std::string, bool>& sites);

void RestoreHosts(table::Actor& actor, const Durable& durable);

}  // namespace lockgraph::space
