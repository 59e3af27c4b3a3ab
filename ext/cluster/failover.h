#pragma once

// The agent's work for failover sites: it makes the table follow what etcd says.
//
// A new home has a grace period. It grants nothing until every member has reclaimed what it has
// there, or has ceased to be a member, and until its own tokens are above all earlier ones.

#include <atomic>
#include <functional>
#include <list>
#include <map>
#include <optional>
#include <stop_token>
#include <string>

#include "cluster/link.h"
#include "failover/membership.h"
#include "failover/prepared.h"
#include "hosts/outbox.h"

namespace lockgraph::cluster {

// No latch may be held in its calls.
class Failover {
 public:
  using Links = std::map<HostId, Link*>;

  Failover(Session& session, failover::Membership::Hooks hooks);

  // For a thread of its own.
  void KeepMembership(const std::stop_token& stop) { membership_.Run(stop); }
  void Refresh() { membership_.Refresh(); }

  void NoteHello(const std::string& host);
  // One of the questions that a connection puts to its own agent.
  void On(const wire::Question& question, TxnId asker);
  // Whether Work() has anything new to go by.
  [[nodiscard]] bool HasNews() const { return membership_.view() != view_; }
  // Call then, and on each tick.
  void Work(const Links& links, bool is_connected);
  // An agent whose work keeps failing can serve nothing, so it must not stay a member.
  void NoteFailure();
  // For any thread.
  [[nodiscard]] bool KeepsFailing() const;

  // Set where this host has a site of its own with the name of a failover site.
  [[nodiscard]] const std::optional<std::string>& clash() const { return clash_; }

 private:
  struct Asked {
    wire::Question question;
    TxnId asker = 0;
    std::int64_t forget_ns = 0;
    // The view by which its writes were last made.
    std::shared_ptr<const failover::View> written_at;
    // Of the records that are still on their way.
    std::size_t bytes = 0;
  };

  void LearnSites(const Links& links);
  void FollowHomes(const GraphLatched& latched, const Links& links);
  void FollowRecords(const GraphLatched& latched, const Links& links);
  void TakeOver(const std::string& name, SiteId site, const Links& links);
  bool HasTokensAbove(const std::string& name);
  // The hosts whose Reclaim for the site's epoch is ready to be taken up.
  [[nodiscard]] std::vector<Link*> Reclaimers(const std::string& name, const Links& links) const;
  void TakeUpReclaims(SiteId site, const std::vector<Link*>& reclaimers, const Links& links);
  void Wish(const Links& links, bool is_connected);
  [[nodiscard]] bool IsHome(const std::string& site) const;

  // failover_questions.cpp. Each gives the reply's number, or nothing while etcd has yet to agree.
  void AnswerQuestions();
  std::optional<std::int64_t> Add(Asked& asked);
  std::optional<std::int64_t> Remove(Asked& asked);
  std::optional<std::int64_t> Record(Asked& asked);

  Session& session_;
  const std::string host_;
  const std::int64_t lease_ns_;
  const std::function<void(std::string_view)> log_;
  failover::Membership membership_;
  std::shared_ptr<const failover::View> view_;
  // This host's membership, where the view and the table agree on one, and else 0.
  failover::Revision member_as_ = 0;
  failover::PreparedKeeper prepared_;
  // The sites of the view that the table has.
  std::map<std::string, SiteId> known_;
  // For each site that is being taken over: its epoch, and the highest token of any host then.
  std::map<std::string, std::pair<failover::Revision, Token>> floors_;
  Token ceiling_ = 0;
  // When each member last said hello, and last had a channel with this host.
  struct Heard {
    std::int64_t hello_ns = 0;
    std::int64_t linked_ns = 0;
  };
  std::map<std::string, Heard> heard_;
  std::atomic<std::int64_t> failing_since_ns_ = 0;
  std::int64_t may_join_ns_ = 0;
  std::list<Asked> asked_;
  std::optional<std::string> clash_;
};

// For an agent without etcd, which must still know where the detectors' messages go.
void FollowFailoverSites(Session& session, const Failover::Links& links);

}  // namespace lockgraph::cluster
