#include "cluster/roster.h"

#include "cluster/serving.h"
#include "hosts/hosts.h"
#include "lock/graph_latch.h"
#include "lock/sites.h"

namespace lockgraph::cluster {

Roster::Roster(Session& session, std::string host, std::uint64_t space)
    : session_(session), me_{std::move(host), space, os::RandomBits(), os::WallUs(), true} {}

const wire::Hello& Roster::Greeting() {
  me_.sites.clear();
  for (const wire::SiteList::Entry& site : ListSites(session_).sites) {
    if (site.host == me_.host && site.name != "local") me_.sites.push_back(site.name);
  }
  return me_;
}

bool Roster::Precedes(const wire::Hello& other) const {
  return std::tie(me_.joining, me_.started_us, me_.run) <
         std::tie(other.joining, other.started_us, other.run);
}

std::optional<std::string> Roster::RivalClaim(const wire::Hello& other) {
  if (other.host == me_.host) return Concat("another agent is host ", Quote(me_.host), " already");
  for (const std::string& name : other.sites) {
    const SiteId site = lock::LookUpSite(session_, name);
    if (site != kNoSite && !hosts::IsRemote(session_, site)) {
      return Concat("site ", Quote(name), " lives on host ", Quote(me_.host),
                    " already; remove it from this database with lock_remove_site()");
    }
  }
  return std::nullopt;
}

bool Roster::IsImpostor(const wire::Hello& other) {
  const HostId host = hosts::FindHost(session_, other.host);
  return host != kThisHost && HostAt(session_, host).space != other.space &&
         IsHostInUse(session_, host);
}

std::optional<std::string> Roster::ObjectionTo(const wire::Hello& other) {
  if (auto claim = RivalClaim(other)) return Precedes(other) ? claim : std::nullopt;
  // What this host remembers of a third may be stale, so it only keeps out a newcomer.
  if (!other.joining || me_.joining) return std::nullopt;
  if (IsImpostor(other)) {
    return Concat("host ", Quote(me_.host), " knows another database as host ", Quote(other.host),
                  "; to replace that, remove its sites and resolve its transactions on each host");
  }
  for (const std::string& name : other.sites) {
    const SiteId site = lock::LookUpSite(session_, name);
    if (site == kNoSite) continue;
    const std::string owner = hosts::NameOfHost(session_, lock::SiteAt(session_, site).host);
    if (owner == other.host) continue;
    return Concat("site ", Quote(name), " lives on host ", Quote(owner), ", as host ",
                  Quote(me_.host), " knows; lock_remove_site() there forgets a lost host's site");
  }
  return std::nullopt;
}

bool Roster::Admits(const wire::Hello& other) {
  return !me_.joining && !other.joining && other.stamp != me_.stamp && !RivalClaim(other) &&
         !IsImpostor(other);
}

bool Roster::MustRestamp(const wire::Hello& other) {
  if (other.joining || other.host == me_.host) return false;
  if (stamps_.size() < 2 * std::size_t{kMaxHosts} || stamps_.contains(other.host)) {
    stamps_[other.host] = other.stamp;
  }
  return !me_.joining && other.stamp == me_.stamp && !Precedes(other);
}

void Roster::Restamp() {
  const auto is_taken = [&](const auto& entry) { return entry.second == me_.stamp; };
  do {
    me_.stamp = static_cast<std::uint8_t>(os::RandomBits());
  } while (std::ranges::any_of(stamps_, is_taken));
  StampTimestamps(session_, me_.stamp);
  me_.joining = false;
}

wire::SiteList ListSites(Session& session) {
  wire::SiteList list;
  UnderGraphLatch(session, [&](const GraphLatched& /*latched*/) {
    for (SiteId id = 0; id < kMaxSites; ++id) {
      const table::Site& site = lock::SiteAt(session, id);
      if (site.state == table::SiteState::kAbsent) continue;
      list.sites.push_back({id, hosts::NameOfHost(session, site.host),
                            std::string(lock::IsNamedSite(site) ? site.name.view() : "local"),
                            site.state == table::SiteState::kUp});
    }
  });
  return list;
}

}  // namespace lockgraph::cluster
