#include "space/site_admin.h"

#include "deadlock/detection.h"
#include "dining/dining.h"
#include "hosts/hosts.h"
#include "hosts/moves.h"
#include "hosts/outbox.h"
#include "lock/graph_latch.h"
#include "lock/reaper.h"
#include "lock/sites.h"
#include "lock/tokens.h"
#include "remote/eviction.h"
#include "remote/membership.h"
#include "table/queues.h"

namespace lockgraph::space {
namespace {

using table::SiteState;

// In the durable file, in place of a host.
constexpr std::int64_t kAnyHost = -1;

void RefuseIfRemote(const table::Actor& actor, SiteId id, std::string_view what) {
  if (FailsOver(actor, id)) {
    Fail(Cause::kInvalid, "site ", Quote(lock::SiteName(actor, id)), " fails over, so no host can ",
         what, " it");
  }
  if (!hosts::IsRemote(actor, id)) return;
  Fail(Cause::kInvalid, "site ", Quote(lock::SiteName(actor, id)), " lives on host ",
       Quote(hosts::NameOfHost(actor, lock::SiteAt(actor, id).host)), ", so ", what, " it there");
}

// Once this has returned, the hosts within reach know.
void AnnounceSites(Session& session) { session.hosts_to_await |= hosts::LeasedHosts(session); }

// Returns the moves of the site that the other hosts know of.
std::vector<hosts::Move> ClaimSite(Session& session, std::string_view name, bool fails_over) {
  const HostSet hosts = hosts::LeasedHosts(session);
  std::vector<hosts::Move> moves;
  if (hosts == 0) return moves;
  const wire::Question claim = {
      .topic = wire::Topic::kClaim, .number = fails_over ? 1 : 0, .site = std::string(name)};
  for (const auto& [host, reply] : hosts::AskHosts(session, hosts, claim)) {
    if (reply.cause != Cause::kNone) Fail(reply.cause, Printable(reply.bytes));
    std::ranges::move(hosts::UnpackMoves(reply.bytes), std::back_inserter(moves));
  }
  return moves;
}

// Puts this host's tokens above those of any earlier home of the site.
void TakeOverTokens(Session& session, std::string_view name, const std::vector<hosts::Move>& told) {
  Token floor = 0;
  {
    const durable::Durable durable(session.space->database(), session.interrupted());
    for (const hosts::Move& move : told) hosts::StoreMove(durable, move);
    for (const hosts::Move& move : hosts::MovesOf(durable, name)) {
      floor = std::max(floor, move.token_floor);
    }
    durable.Commit();
  }
  if (floor != 0) RaiseTokenFloor(session, std::min(floor, kMaxToken));
}

// Needs every latch.
void CheckNoLocksAt(const GraphLatched& latched, SiteRef site) {
  for (const table::Partition& partition : latched.header().partitions) {
    table::ResourcesOf(latched, partition).ForEach([&](const Resource& resource) {
      if (resource.site != site.id) return;
      const Request& first =
          latched[resource.holders.empty() ? resource.waiters.first : resource.holders.first];
      Fail(Cause::kInvalid, "site ", Quote(site.name), " cannot be removed while ",
           Printable(latched[first.txn].name.view()), first.wait ? " waits for " : " holds ",
           Quote(resource.name()), " there");
    });
  }
}

}  // namespace

SiteId FreeSiteId(const table::Actor& actor, std::string_view name) {
  for (SiteId id = 0; id < kMaxSites; ++id) {
    if (lock::SiteAt(actor, id).state == SiteState::kAbsent) return id;
  }
  Fail(Cause::kLimit, "cannot add site ", Quote(name), ": a space has at most ", kMaxSites);
}

void StoreSite(const durable::Durable& durable, SiteId id, const table::Site& site) {
  durable.Prepare("INSERT OR REPLACE INTO sites VALUES (?, ?, ?, ?)")
      .With(std::int64_t{id}, site.name.view(), std::int64_t{site.state == SiteState::kUp ? 1 : 0},
            site.fails_over ? kAnyHost : std::int64_t{site.host})
      .Step();
}

void PublishSite(const GraphLatched& latched, SiteId id, const table::Site& site) {
  table::WithAllPartitions(latched, [&] { latched.Set(SiteAt(latched, id), site); });
  ++latched.header().site_changes;
}

bool AddSite(Session& session, std::string_view name) {
  if (LookUpSite(session, name) == kNoSite)
    TakeOverTokens(session, name, ClaimSite(session, name, false));
  const durable::Durable durable(session.space->database(), session.interrupted());
  const SiteId known = UnderGraphLatch(
      session, [&](const GraphLatched& /*latched*/) { return LookUpSite(session, name); });
  if (known != kNoSite && (hosts::IsRemote(session, known) || FailsOver(session, known)))
    hosts::FailSiteTaken(session, name);
  if (known != kNoSite) return false;
  const SiteId id = FreeSiteId(session, name);
  const table::Site site = {.state = SiteState::kUp, .name = table::Label::Of(name)};
  StoreSite(durable, id, site);
  durable.Commit();
  UnderGraphLatch(session, [&](const GraphLatched& latched) { PublishSite(latched, id, site); });
  AnnounceSites(session);
  return true;
}

bool AddFailoverSite(Session& session, std::string_view name) {
  if (const SiteId known = LookUpSite(session, name); known == kNoSite) {
    TakeOverTokens(session, name, ClaimSite(session, name, true));
  } else if (!FailsOver(session, known)) {
    Fail(Cause::kInvalid, "site ", Quote(name), " exists already, and does not fail over");
  }
  const wire::Question add = {.topic = wire::Topic::kAddFailover, .site = std::string(name)};
  const bool added = hosts::AskHost(session, kThisHost, add).number != 0;
  AnnounceSites(session);
  return added;
}

bool SetSiteUp(Session& session, std::string_view name, bool up) {
  const durable::Durable durable(session.space->database(), session.interrupted());
  const SiteId id = UnderGraphLatch(
      session, [&](const GraphLatched& /*latched*/) { return FindSite(session, name).id; });
  RefuseIfRemote(session, id, up ? "start" : "stop");
  const table::Site site = {.state = up ? SiteState::kUp : SiteState::kDown,
                            .name = table::Label::Of(name)};
  StoreSite(durable, id, site);
  durable.Commit();
  AnnounceSites(session);
  return UnderGraphLatch(session, [&](const GraphLatched& latched) {
    if (IsUp(session, id) == up) return false;
    PublishSite(latched, id, site);
    // A stop can move the coordinator, and a start lets grants and detection go on.
    deadlock::RecheckEveryWait(latched);
    return true;
  });
}

void CloseIfUnused(const GraphLatched& latched, SiteRef site, SiteState closed) {
  if (site.id == kLocalSite) Fail(Cause::kInvalid, "site 'local' cannot be removed");
  if (site.id == latched.header().settings.coordinator) {
    Fail(Cause::kInvalid, "site ", Quote(site.name), " is the coordinator; first run ",
         "lock_config('coordinator', 'auto')");
  }
  dining::CheckNobodySitsAt(latched, site);
  table::WithAllPartitions(latched, [&] {
    CheckNoLocksAt(latched, site);
    latched.Set(SiteAt(latched, site.id).state, closed);
  });
  ++latched.header().site_changes;
}

void RemoveSite(Session& session, std::string_view name, Removal removal) {
  ReapAll(session);
  // A host that has no part in failover only forgets such a site.
  if (removal == Removal::kOnRequest && FailsOver(session, FindSite(session, name).id) &&
      remote::IsMember(session)) {
    hosts::AskHost(session, kThisHost,
                   {.topic = wire::Topic::kRemoveFailover, .site = std::string(name)});
    return AnnounceSites(session);
  }
  const durable::Durable durable(session.space->database(), session.interrupted());
  SiteRef site;
  table::Site before;
  // The side file goes first here, as only it can tell that the site is empty and keep it so.
  UnderGraphLatch(session, [&](const GraphLatched& latched) {
    site = FindSite(session, name);
    before = SiteAt(session, site.id);
    // The site of a host that is lost for good can be forgotten.
    if (removal == Removal::kOnRequest && !before.fails_over &&
        hosts::HasLease(session, before.host))
      RefuseIfRemote(session, site.id, "remove");
    CloseIfUnused(latched, site, SiteState::kAbsent);
  });
  try {
    durable.Prepare("DELETE FROM sites WHERE name = ?").With(name).Step();
    if (removal == Removal::kOnRequest && before.host != kThisHost && !before.fails_over) {
      hosts::StoreMove(durable, hosts::NewMove(durable, name, HostAt(session, before.host).space));
    }
    durable.Commit();
  } catch (...) {
    UnderGraphLatch(session,
                    [&](const GraphLatched& latched) { PublishSite(latched, site.id, before); });
    throw;
  }
  AnnounceSites(session);
}

void FenceSite(Session& session, std::string_view name) {
  SetSiteUp(session, name, false);
  UnderGraphLatch(session, [&](const GraphLatched& latched) {
    const SiteId id = FindSite(session, name).id;
    remote::EvictOwnTxns(
        latched, [id](SiteId site) { return site == id; }, "it has been moved to another host");
  });
}

void RestoreSites(table::Actor& actor, const durable::Durable& durable) {
  store::Statement rows = durable.Prepare("SELECT id, name, up, host FROM sites");
  while (rows.Step()) {
    const std::int64_t id = rows.Integer(0);
    const std::string_view name = rows.Bytes(1);
    const auto host = static_cast<HostId>(rows.Integer(3));
    const bool fails_over = rows.Integer(3) == kAnyHost && id != kLocalSite;
    const bool remote = rows.Integer(3) != kThisHost && !fails_over;
    if (remote && (id == kLocalSite || host != rows.Integer(3) || host >= kMaxHosts ||
                   HostAt(actor, host).name.size == 0)) {
      durable.FailDamaged(Concat("its site ", Quote(name), " is on no host"));
    }
    if (id < 0 || id >= kMaxSites || name.empty() || name.size() > kMaxLabelBytes ||
        (id == kLocalSite) != (name == "local")) {
      durable.FailDamaged(Concat("it has a site ", Quote(name), " with the number ", id));
    }
    const SiteState state = rows.Integer(2) != 0 ? SiteState::kUp : SiteState::kDown;
    actor.Set(lock::SiteAt(actor, static_cast<SiteId>(id)),
              {remote || fails_over ? SiteState::kRemote : state, fails_over ? kThisHost : host,
               false, table::Label::Of(name), fails_over});
    actor.Commit();
  }
}

}  // namespace lockgraph::space
