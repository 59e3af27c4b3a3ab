#include "cluster/roster.h"

#include "cluster/serving.h"
#include "hosts/hosts.h"
#include "hosts/moves.h"
#include "lock/graph_latch.h"
#include "lock/sites.h"
#include "space/site_admin.h"

namespace lockgraph::cluster {

Roster::Roster(Session& session, std::string host, std::uint64_t space)
    : session_(session), me_{std::move(host), space, os::RandomBits(), os::WallUs(), true} {
  me_.version = LOCKGRAPH_VERSION;
}

const wire::Hello& Roster::Greeting() {
  me_.token_ceiling = session_.header().token_ceiling;
  me_.sites.clear();
  for (const wire::SiteList::Entry& site : ListSites(session_).sites) {
    if (site.host == me_.host && site.name != "local" && !site.fails_over)
      me_.sites.push_back(site.name);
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
    if (site != kNoSite && !hosts::IsRemote(session_, site) && !FailsOver(session_, site)) {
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

std::optional<wire::Objection> Roster::ObjectionTo(const wire::Hello& other) {
  wire::Objection objection = {.run = other.run, .space = me_.space};
  for (const std::string& name : other.sites) {
    const SiteId site = lock::LookUpSite(session_, name);
    if (site == kNoSite) continue;
    if (HostAt(session_, table::LessorOf(session_, site)).space != other.space)
      objection.sites.push_back(name);
  }
  std::vector<std::string> moved;
  if (!objection.sites.empty()) {
    const durable::Durable durable(session_.space->database(), session_.interrupted());
    for (const std::string& name : objection.sites) {
      const std::int64_t at_us = hosts::MovedAtUs(durable, name, other.space);
      if (at_us != 0) moved.push_back(name);
      objection.moved_us = std::max(objection.moved_us, at_us);
    }
  }
  if (!moved.empty()) {
    objection.reason =
        Concat("site ", Quote(moved.front()), " was moved away from host ", Quote(other.host),
               ", as host ", Quote(me_.host), " knows, so it is ",
               "now stopped there; remove it from that database with ", "lock_remove_site()");
    objection.sites = std::move(moved);
  } else if (auto reason = ReasonAgainst(other)) {
    objection.reason = std::move(*reason);
  } else {
    return std::nullopt;
  }
  return objection;
}

bool Roster::YieldsTo(const wire::Objection& objection) {
  if (objection.run != me_.run) return false;
  if (!objection.sites.empty()) {
    // The old home of a site does not know that it has lost it.
    const durable::Durable durable(session_.space->database(), session_.interrupted());
    if (std::ranges::any_of(objection.sites, [&](const std::string& name) {
          return hosts::MovedAtUs(durable, name, objection.space) > objection.moved_us;
        })) {
      return false;
    }
  }
  if (objection.moved_us == 0) return true;
  for (const std::string& name : objection.sites) {
    const SiteId site = lock::LookUpSite(session_, name);
    if (site != kNoSite && site != kLocalSite && !hosts::IsRemote(session_, site) &&
        !FailsOver(session_, site))
      space::FenceSite(session_, name);
  }
  return true;
}

void Roster::NoteCeiling(const wire::Hello& other) {
  if (other.token_ceiling < noted_ceilings_[other.space] + hosts::kCeilingSlack) return;
  const durable::Durable durable(session_.space->database(), session_.interrupted());
  hosts::NoteCeiling(durable, other.space, other.token_ceiling);
  durable.Commit();
  noted_ceilings_[other.space] = std::min(other.token_ceiling, kMaxToken);
}

std::optional<std::string> Roster::ReasonAgainst(const wire::Hello& other) {
  for (const std::string& name : other.sites) {
    const SiteId site = lock::LookUpSite(session_, name);
    if (site == kNoSite || !FailsOver(session_, site) || !hosts::IsAvailable(session_, site))
      continue;
    return Concat("site ", Quote(name), " is a failover site of this cluster; remove it from this ",
                  "database with lock_remove_site()");
  }
  if (auto claim = RivalClaim(other)) return Precedes(other) ? claim : std::nullopt;
  // What this host remembers of a third may be stale, so it only keeps out a newcomer.
  if (!other.joining || me_.joining) return std::nullopt;
  if (IsImpostor(other)) {
    return Concat("host ", Quote(me_.host), " knows another database as host ", Quote(other.host),
                  "; to replace that, remove its sites and resolve its transactions on each host");
  }
  for (const std::string& name : other.sites) {
    const SiteId site = lock::LookUpSite(session_, name);
    if (site == kNoSite || FailsOver(session_, site)) continue;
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
                            site.state == table::SiteState::kUp, site.fails_over});
    }
  });
  return list;
}

}  // namespace lockgraph::cluster
