#pragma once

// What a space knows of other hosts and their sites. It is durable, so that a name stays taken
// while its host is away.

#include <map>
#include <string>
#include <string_view>

#include "durable/durable_file.h"
#include "lock/graph_latched.h"
#include "lock/sites.h"
#include "table/mirrors.h"

namespace lockgraph::hosts {

using table::HostAt;

inline bool IsRemote(const table::Actor& actor, SiteId id) {
  return !lock::IsServedHere(actor, id);
}
// FindSite() for another host, which can reach only the sites that were added here.
SiteRef FindOwnSite(const table::Actor& actor, std::string_view name);
[[noreturn]] void FailSiteTaken(const table::Actor& actor, std::string_view name);
// Raises `site_down` while other hosts may still rely on grants from before a restart, and at a
// failover site that this host may have lost.
void CheckMayGrant(const table::Actor& actor, SiteRef site);

inline bool IsProxy(const Txn& txn) { return txn.remote.host != kThisHost; }
inline bool IsAgent(const Session& session) { return session.attachment.has_value(); }
// Whether a cycle could pass through other hosts.
inline bool IsTied(const Session& session) { return session.header().cluster.ties != 0; }

inline bool HasLease(const table::Actor& actor, HostId host) {
  return HostAt(actor, host).lease_until_ns > os::BootNs();
}
HostSet KnownHosts(const table::Actor& actor);
HostSet LeasedHosts(const table::Actor& actor);
// Whether this host's site is up, or another's is up and within reach.
bool IsAvailable(const table::Actor& actor, SiteId site);

// This host goes by the machine's name until an agent has named it.
std::string NameOfHost(const table::Actor& actor, HostId host);
// `name@host`, which is unique in the cluster.
std::string QualifiedName(const table::Actor& actor, const Txn& txn);

bool HasAgent(const GraphLatched& latched);
// "host 'b' cannot be reached", with the reason where it is known. For this host it is about etcd.
std::string DescribeSilence(const GraphLatched& latched, HostId host);

// kThisHost where there is none.
HostId FindHost(const table::Actor& actor, std::string_view name);

void SetHost(table::Actor& actor, HostId id, std::string_view name, std::uint64_t space);
void SetVersion(table::Actor& actor, HostId id, std::string_view version);
void RestoreHosts(table::Actor& actor, const durable::Durable& durable);

}  // namespace lockgraph::hosts
