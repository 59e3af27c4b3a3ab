#pragma once

// All that the agent does with one other host, for as long as one channel to it lasts.

#include <functional>
#include <map>

#include "cluster/home.h"
#include "cluster/origin.h"
#include "cluster/peer.h"
#include "hosts/outbox.h"
#include "lock/session.h"

namespace lockgraph::cluster {

// What a link needs of the agent.
struct Services {
  std::function<void(HostId from, const wire::Search&)> search;
  // Whether this host is about to add the site.
  std::function<bool(std::string_view site)> is_claiming;
  Renewals& renewals;
  // The other host may know something of failover that etcd has not told this one yet.
  std::function<void()> refresh;
};

// No latch may be held in its calls. After an error it must be destroyed, as letters may be lost.
class Link {
 public:
  Link(Session& session, HostId id, const Services& services);
  ~Link() { peer.channel->Close(); }
  Link(const Link&) = delete;
  Link& operator=(const Link&) = delete;

  void OnFrame(const wire::Frame& frame);
  void Send(const hosts::Posted& posted);
  // They wait, so that what the letters before a question brought about goes ahead of its reply.
  void SendReplies();
  // Call now and then. A site may have been in use when the other host removed it, or still a third
  // host's when it added it.
  void RetrySites();
  // The failover sites that the other host says it serves.
  [[nodiscard]] const std::set<std::string, std::less<>>& served() const { return served_; }
  // Whether so much is on its way that what can be left out should be.
  [[nodiscard]] bool IsCongested() const;

  Peer peer;
  Home home{peer};
  Origin origin{peer};

 private:
  void On(const wire::SiteList& list);
  void On(const wire::Mail& mail);
  void On(const wire::EdgeReport& report);
  void On(const wire::Search& search);
  void On(const wire::Question& question);
  void On(const wire::Reply& reply);
  void AdoptTheirSites();
  void Dispatch(const wire::Letter& letter);
  wire::Reply ReplyTo(const wire::Question& question);
  void Resolve(const wire::Question& question);
  // kNoSite for one that this host does not know.
  SiteId OurNumber(SiteId theirs) const;

  Session& session_ = peer.session;
  const Services& services_;
  std::map<SiteId, wire::SiteList::Entry> their_sites_;
  std::set<std::string, std::less<>> served_;
  std::int64_t retry_sites_ns_ = os::kForeverNs;
  // Who asked each question that has no reply yet.
  std::map<std::int64_t, TxnId> askers_;
  std::vector<wire::Reply> replies_;
  std::size_t reply_bytes_ = 0;
};

}  // namespace lockgraph::cluster
