#pragma once

// The lists by which the agent learns what to tell other hosts. All of this needs the graph latch,
// and leaves the step open: a change and the news of it survive a death together.

#include "table/list.h"

namespace lockgraph::table {

inline const Host& HostAt(const Actor& actor, HostId id) {
  return actor.header().cluster.hosts[id % kMaxHosts];
}
inline auto MirrorsAt(Actor& actor, HostId host) {
  return ListView<&Mirror::of_host>(actor, HostAt(actor, host).mirrors);
}
inline auto ChangedMirrors(Actor& actor) {
  return ListView<&Mirror::changed>(actor, actor.header().cluster.changed);
}
inline auto ProxiesWithNews(Actor& actor) {
  return ListView<&Txn::with_news>(actor, actor.header().cluster.news);
}

inline bool FailsOver(const Actor& actor, SiteId site) {
  return actor.header().sites[site % kMaxSites].fails_over;
}
// Where letters about the site go.
inline HostId HomeOf(const Actor& actor, SiteId site) {
  return actor.header().sites[site % kMaxSites].host % kMaxHosts;
}
// The host on whose lease this one's requests at the site rest.
inline HostId LessorOf(const Actor& actor, SiteId site) {
  return FailsOver(actor, site) ? kThisHost : HomeOf(actor, site);
}
// The fence: whether this host may grant at the failover sites that it serves. Needs no latch.
inline bool MayGrantAsHome(const Actor& actor) {
  const Header& header = actor.header();
  return os::BootNs() < HostAt(actor, kThisHost).lease_until_ns &&
         header.token_ceiling < header.cluster.shared_ceiling;
}

// For a new request, whose id the caller then puts in the mirror.
Mirror& AttachMirror(Actor& actor, Request& request, HostId host);
// Leaves the request a plain record, and has the agent end it at its home. Allocates nothing.
void DetachMirror(Actor& actor, const Request& request);
// From now on it rests on no lease.
void RefuseMirror(const GraphGuard& latched, const Mirror& mirror, Cause cause);
// For the agent. Frees a mirror whose request is over, in steps of its own.
void TakeOffChanged(const GraphGuard& latched, const Mirror& mirror);

void NoteNews(Actor& actor, const Txn& proxy);
void ClearNews(const GraphGuard& latched, const Txn& proxy);

// Ends the step first.
void WakeAgent(Actor& actor);

}  // namespace lockgraph::table
