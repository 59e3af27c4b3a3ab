#include "cluster/failover.h"

#include "deadlock/detection.h"
#include "failover/sites.h"
#include "hosts/hosts.h"
#include "lock/graph_latch.h"
#include "lock/sites.h"
#include "lock/tokens.h"
#include "remote/requests.h"

namespace lockgraph::cluster {
namespace {

// So that etcd's ceiling is far ahead of the space's own, which doubles its span as it rises.
constexpr Token kTokenHeadroom = Token{1} << 30;

Token RoomAbove(const table::Header& header) {
  return 4 * (header.token_ceiling - header.token_floor) + kTokenHeadroom;
}

Link* Find(const Failover::Links& links, HostId host) {
  const auto found = links.find(host);
  return found != links.end() ? found->second : nullptr;
}

}  // namespace

Failover::Failover(Session& session, failover::Membership::Hooks hooks)
    : session_(session),
      host_(hosts::NameOfHost(session, kThisHost)),
      lease_ns_(session.header().cluster.lease_ns),
      log_(hooks.log),
      membership_(HostAt(session, kThisHost), host_, lease_ns_, std::move(hooks)) {}

void Failover::NoteHello(const std::string& host) {
  if (const auto found = heard_.find(host); found != heard_.end())
    found->second.hello_ns = os::MonotonicNs();
}

void Failover::NoteFailure() {
  if (failing_since_ns_ == 0) failing_since_ns_ = os::MonotonicNs();
  // So that the others get its sites, and it does not win them back at once.
  may_join_ns_ = os::DeadlineAfter(2 * lease_ns_);
}

bool Failover::KeepsFailing() const {
  const std::int64_t since_ns = failing_since_ns_;
  return since_ns != 0 && os::MonotonicNs() - since_ns > lease_ns_ / 2;
}

bool Failover::IsHome(const std::string& site) const {
  const auto found = view_->sites.find(site);
  return member_as_ != 0 && found != view_->sites.end() && found->second.membership == member_as_;
}

void Failover::Work(const Links& links, bool is_connected) {
  // After a failure, the last view may have been followed only in part.
  const auto before = failing_since_ns_ == 0 ? view_ : nullptr;
  view_ = membership_.view();
  if (!view_) return void(failing_since_ns_ = 0);
  if (view_ != before) LearnSites(links);
  UnderGraphLatch(session_, [&](const GraphLatched& latched) {
    remote::ExpireRemoteLeases(latched);
    const failover::Revision in_table = HostAt(latched, kThisHost).membership;
    const bool agree =
        view_->MembershipOf(host_) == in_table && hosts::HasLease(latched, kThisHost);
    const failover::Revision was = std::exchange(member_as_, agree ? in_table : 0);
    const bool is_new = was != member_as_;
    if (is_new) prepared_ = {};
    FollowHomes(latched, links);
    if (view_ != before || is_new) FollowRecords(latched, links);
  });
  for (const auto& [name, site] : known_) {
    if (!IsHome(name)) continue;
    if (hosts::IsRemote(session_, site)) {
      TakeOver(name, site, links);
    } else if (const std::vector<Link*> late = Reclaimers(name, links); !late.empty()) {
      TakeUpReclaims(site, late, links);
    }
  }
  AnswerQuestions();
  Wish(links, is_connected);
  failing_since_ns_ = 0;
}

void Failover::LearnSites(const Links& links) {
  known_.clear();
  for (const auto& [name, home] : view_->sites) {
    if (const SiteId site = failover::KnowSite(session_, name); site != kNoSite) {
      known_[name] = site;
    } else if (const SiteId other = LookUpSite(session_, name);
               other != kNoSite && !hosts::IsRemote(session_, other)) {
      clash_ = Concat("site ", Quote(name), " is a failover site of this cluster; remove it from ",
                      "this database with lock_remove_site()");
    }
  }
  const table::Host& here = HostAt(session_, kThisHost);
  for (SiteId site = 0; site < kMaxSites; ++site) {
    if (!lock::IsNamedSite(SiteAt(session_, site)) || !FailsOver(session_, site)) continue;
    const auto home = view_->sites.find(std::string(SiteName(session_, site)));
    const bool is_listed = home != view_->sites.end();
    // Someone has deleted its record by hand, so another host may come to serve it.
    if (IsUp(session_, site) && (!is_listed || home->second.membership != here.membership))
      here.lease_until_ns = 0;
    if (!is_listed) failover::ForgetSite(session_, site);
  }
  std::erase_if(floors_, [&](const auto& entry) { return !known_.contains(entry.first); });
  for (const auto& [id, link] : links) {
    link->home.ForgetOldReclaims([&](const std::string& name) {
      const auto found = view_->sites.find(name);
      return found != view_->sites.end() ? found->second.epoch : 0;
    });
  }
}

void Failover::FollowHomes(const GraphLatched& latched, const Links& links) {
  std::map<HostId, Origin::Epochs> epochs;
  for (const auto& [name, home] : view_->sites) {
    const bool has_home = view_->MembershipOf(home.host) == home.membership;
    const HostId host = has_home ? hosts::FindHost(latched, home.host) : kThisHost;
    // A view from before this host joined may name a home that has been replaced without it.
    if (member_as_ != 0) epochs[host][name] = home.epoch;
    if (const auto site = known_.find(name); site != known_.end()) {
      const Link* link = Find(links, host);
      failover::PointAtHome(latched, site->second, host,
                            link != nullptr && link->served().contains(name));
    }
  }
  for (const auto& [id, link] : links) link->origin.FollowHomes(latched, epochs[id]);
}

void Failover::FollowRecords(const GraphLatched& latched, const Links& links) {
  const bool was_short = !MayGrantAsHome(latched);
  latched.header().cluster.shared_ceiling = view_->CeilingOf(host_);
  if (member_as_ == 0) return;
  failover::PreparedKeeper::Due due = {.to_delete = failover::OwnStaleRecords(latched, *view_)};
  bool serves = false;
  for (const auto& [name, site] : known_) {
    if (!IsHome(name) || hosts::IsRemote(latched, site)) continue;
    prepared_.Follow(latched, *view_, site, due);
    serves = true;
  }
  for (std::string& key : due.to_delete) membership_.Write(std::move(key), std::nullopt);
  for (const auto& [host, txn] : due.to_watch) {
    if (Link* link = Find(links, host)) link->peer.Send(wire::Keeping{txn});
  }
  // After the records, so that no prepared lock is free for a moment.
  failover::EvictFormerMembers(latched, *view_);
  if (serves && was_short && MayGrantAsHome(latched)) deadlock::RecheckEveryWait(latched);
}

std::vector<Link*> Failover::Reclaimers(const std::string& name, const Links& links) const {
  std::vector<Link*> reclaimers;
  for (const auto& [id, link] : links) {
    if (link->home.HasReclaimAside(name, view_->sites.at(name).epoch,
                                   view_->MembershipOf(link->peer.name))) {
      reclaimers.push_back(link);
    }
  }
  return reclaimers;
}

// etcd's ceiling goes up first, or the other sites here would have to pause for it.
bool Failover::HasTokensAbove(const std::string& name) {
  auto& [epoch, floor] = floors_[name];
  if (epoch != view_->sites.at(name).epoch) {
    epoch = view_->sites.at(name).epoch;
    for (const auto& [host, ceiling] : view_->ceilings) floor = std::max(floor, ceiling);
  }
  const Token needed = UnderGraphLatch(session_, [above = floor](const GraphLatched& latched) {
    return std::min(above + RoomAbove(latched.header()), kMaxToken);
  });
  ceiling_ = std::max(ceiling_, needed);
  if (view_->CeilingOf(host_) < needed) return false;
  if (floor > session_.header().token_floor_setting) RaiseTokenFloor(session_, floor);
  return true;
}

void Failover::TakeOver(const std::string& name, SiteId site, const Links& links) {
  const std::vector<Link*> reclaimers = Reclaimers(name, links);
  if (HasTokensAbove(name) && reclaimers.size() + 1 == view_->members.size())
    TakeUpReclaims(site, reclaimers, links);
}

void Failover::TakeUpReclaims(SiteId site, const std::vector<Link*>& reclaimers,
                              const Links& links) {
  std::vector<std::pair<Link*, wire::Ask>> waits;
  const bool began = UnderGraphLatch(session_, [&](const GraphLatched& latched) {
    // Nobody else can end the membership's locks while this latch is held.
    if (HostAt(latched, kThisHost).membership != member_as_ || !hosts::HasLease(latched, kThisHost))
      return false;
    const bool is_new = hosts::IsRemote(latched, site);
    for (Link* link : reclaimers) {
      for (wire::Ask& ask : link->home.TakeUpReclaim(latched, site))
        waits.emplace_back(link, std::move(ask));
    }
    if (!is_new) {
      deadlock::RecheckEveryWait(latched);
      return false;
    }
    failover::DropOwnOldHolds(latched, *view_, site);
    failover::PreparedKeeper::Due due;
    prepared_.Follow(latched, *view_, site, due);
    for (const auto& [host, txn] : due.to_watch) {
      if (Link* link = Find(links, host)) link->peer.Send(wire::Keeping{txn});
    }
    failover::Serve(latched, site);
    return true;
  });
  if (began) log_(Concat("serving site ", Quote(SiteName(session_, site))));
  std::ranges::stable_sort(waits, {}, [](const auto& wait) { return wait.second.since_us; });
  for (const auto& [link, ask] : waits) link->home.On(ask);
}

void Failover::Wish(const Links& links, bool is_connected) {
  const std::int64_t now_ns = os::MonotonicNs();
  failover::Wishes wishes = {.may_join = is_connected && now_ns >= may_join_ns_ &&
                                         !remote::IsMember(session_) && !clash_};
  std::erase_if(heard_, [&](const auto& each) { return !view_->members.contains(each.first); });
  for (const auto& [host, member] : view_->members) {
    if (host == host_) continue;
    const HostId id = hosts::FindHost(session_, host);
    const bool is_linked = Find(links, id) != nullptr && hosts::HasLease(session_, id);
    Heard& heard = heard_.try_emplace(host, Heard{now_ns, now_ns}).first->second;
    if (is_linked) heard = {now_ns, now_ns};
    // Hellos may pass one way only. A new channel can take a lease, for the last one's locks to go.
    const std::int64_t lease_ns = std::max(lease_ns_, member.lease_ns);
    if (now_ns - heard.hello_ns > lease_ns / 4 * 3 || now_ns - heard.linked_ns > 3 * lease_ns)
      wishes.unheard.insert(host);
    wishes.may_join &= is_linked;
  }
  for (const auto& [name, site] : known_) wishes.sites.insert(name);
  UnderGraphLatch(session_, [&](const GraphLatched& latched) {
    const table::Header& header = latched.header();
    wishes.may_join &= HostAt(latched, kThisHost).mirrors.empty();
    const Token wanted = std::min(header.token_ceiling + RoomAbove(header), kMaxToken);
    if (wanted > ceiling_ + kTokenHeadroom / 2) ceiling_ = wanted;
  });
  wishes.ceiling = ceiling_;
  membership_.Wish(std::move(wishes));
}

void FollowFailoverSites(Session& session, const Failover::Links& links) {
  for (const auto& [id, link] : links) {
    for (const std::string& name : link->served()) {
      const SiteId site = failover::KnowSite(session, name);
      if (site == kNoSite || !hosts::HasLease(session, id) || HomeOf(session, site) == id) continue;
      UnderGraphLatch(session, [&, home = id](const GraphLatched& latched) {
        failover::PointAtHome(latched, site, home, true);
      });
    }
  }
}

}  // namespace lockgraph::cluster
