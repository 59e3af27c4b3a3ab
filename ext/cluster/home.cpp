#include "cluster/home.h"

#include <unordered_set>

#include "core/flat.h"
#include "deadlock/detection.h"
#include "hosts/hosts.h"
#include "hosts/outbox.h"
#include "hosts/txn_names.h"
#include "lock/asking.h"
#include "lock/endings.h"
#include "lock/graph_latch.h"
#include "lock/hooks.h"
#include "lock/sites.h"
#include "lock/tokens.h"
#include "table/blob.h"
#include "table/txns.h"
#include "twophase/in_doubt.h"
#include "twophase/prepared.h"
#include "twophase/prepared_store.h"

namespace lockgraph::cluster {
namespace {

using table::Outcome;

// Enough that one of them is still there, unless the transaction has moved on.
constexpr std::size_t kHoldsInNotice = 64;

void SearchFrom(const GraphLatched& latched, const Txn& proxy) {
  const table::Settings& settings = latched.header().settings;
  const Txn& node = NodeOf(latched, proxy);
  const bool follows_waits =
      settings.method == Method::kEdgeChasing || settings.method == Method::kPathPushing;
  if (follows_waits && !settings.manual_detect && proxy.wait_count != 0) {
    hosts::PostLetter(latched, kThisHost, wire::Search{settings.method, node.id});
  }
}

}  // namespace

const Txn* Home::FindProxy(const GraphLatched& latched, TxnId id) {
  const Txn* txn = table::FindTxn(latched, id);
  return txn != nullptr && txn->remote.host == peer_.id ? txn : nullptr;
}

const Txn& Home::MakeProxy(const GraphLatched& latched, const wire::Identity& identity) {
  flat::Require(identity.id != 0 && !identity.name.empty() && identity.key.timestamp > 0);
  const Txn* proxy = table::FindTxn(latched, identity.id);
  if (proxy == nullptr) {
    proxy = &table::AddNamedTxn(latched, hosts::FreeProxyName(latched, identity.name, peer_.name),
                                nullptr, identity.id);
    table::MakeProxy(latched, *proxy, peer_.id);
    latched.Set(proxy->lease.ttl_ns, latched.header().cluster.lease_ns.load());
  } else if (proxy->remote.host != peer_.id) {
    Fail(Cause::kInvalid, "two hosts have drawn the same transaction numbers; close every ",
         "connection and the agent of one, which then draws again");
  }
  const VictimKey& key = identity.key;
  const std::uint32_t here = proxy->request_count - proxy->wait_count;
  latched.Set(proxy->rank.timestamp, key.timestamp);
  latched.Set(proxy->rank.priority, key.priority);
  latched.Set(proxy->rank.work, key.work);
  latched.Set(proxy->rank.restarts, key.restarts);
  latched.Set(proxy->remote.locks_elsewhere, key.locks - std::min(key.locks, here));
  latched.Commit();
  return *proxy;
}

void Home::SetNode(const GraphLatched& latched, const Txn& proxy, const wire::Identity& node) {
  const Txn* leader = node.id != proxy.id ? &MakeProxy(latched, node) : nullptr;
  const Txn* before = latched.Find(proxy.graph.leader);
  if (leader == before) return;
  if (leader != nullptr) {
    // News of other regroupings may be on its way, and a leader must have no leader meanwhile.
    SetLeader(latched, *leader, nullptr);
    for (const Txn& follower : FollowersOf(latched, proxy)) {
      SetLeader(latched, follower, leader);
      latched.Commit();
    }
  }
  SetLeader(latched, proxy, leader);
  latched.Commit();
  if (before != nullptr) EndIfIdle(latched, before->id);
}

void Home::EndIfIdle(const GraphLatched& latched, TxnId id) {
  const Txn* proxy = FindProxy(latched, id);
  if (proxy == nullptr) return void(requests_.erase(id));
  if (proxy->request_count != 0 || !proxy->graph.followers.empty() || IsPrepared(*proxy)) return;
  ReportNews(latched, *proxy);
  const TxnId leader = NodeOf(latched, *proxy).id;
  requests_.erase(id);
  RunCleanup(latched, *proxy, table::Cleanup::kEnd);
  if (leader != id) EndIfIdle(latched, leader);
}

const Request* Home::FindRequest(const GraphLatched& latched, const Placed& placed) {
  const Txn* proxy = FindProxy(latched, placed.txn);
  if (proxy == nullptr) return nullptr;
  const table::Key key(latched.header(), placed.site, placed.name);
  return table::Latched(latched, key.partition.latch, [&]() -> const Request* {
    const table::Resource* resource = FindResource(latched, key);
    if (resource == nullptr) return nullptr;
    for (const auto& requests : {Holders(latched, *resource), Waiters(latched, *resource)}) {
      for (const Request& request : requests) {
        if (request.txn == latched.RefOf(*proxy) && request.mode() == placed.mode &&
            request.scope == placed.scope && (!IsPermit(placed.mode) || request.id == placed.id)) {
          return &request;
        }
      }
    }
    return nullptr;
  });
}

void Home::CheckAgreement(const wire::Ask& ask) const {
  const table::Settings& settings = session_.header().settings;
  const auto check = [&](std::string_view key, std::string_view ours, std::string_view theirs) {
    if (ours == theirs) return;
    Fail(Cause::kInvalid, "host ", Quote(hosts::NameOfHost(session_, kThisHost)), " has ", key,
         " = ", ours, ", and host ", Quote(peer_.name), " has ", theirs,
         "; give both the same with ", "lock_config()");
  };
  const auto word = [](VictimPolicy policy) {
    return kVictimPolicyWords.at(static_cast<std::size_t>(policy));
  };
  check("deadlock", Word(settings.method), Word(ask.method));
  check("victim", word(settings.victim), word(ask.victim));
}

bool Home::Place(const GraphLatched& latched, const wire::Ask& ask, const LockSpec& lock) {
  CheckAgreement(ask);
  CheckUp(latched, lock.site);
  if (const auto doubt = twophase::FindDoubt(latched, lock)) Fail(Cause::kInDoubt, *doubt);
  if (const Txn* known = FindProxy(latched, ask.txn.id)) {
    twophase::RefuseIfPrepared(*known, "ask for more locks");
    ReportNews(latched, *known);
  }
  ReapInTheWay(latched, MakeProxy(latched, ask.txn), lock);
  const Txn* proxy = FindProxy(latched, ask.txn.id);
  if (proxy == nullptr) Fail(Cause::kSiteDown, "the lease has run out");
  SetNode(latched, *proxy, ask.node);
  if (!ask.alone) NodeOf(latched, *proxy).graph.may_block_others = true;
  // Its earlier wait may have been passed over for being its only one.
  if (proxy->remote.sole_wait && proxy->wait_count != 0) SearchFrom(latched, *proxy);
  latched.Set(proxy->remote.sole_wait, ask.sole_wait);
  latched.Commit();

  RequestId& id = placed_.at(ask.request).id;
  const lock::Asked asked = AskAndCheck(
      latched, *proxy, lock, ask.may_queue ? table::Reach::kQueue : table::Reach::kGrantOnly, &id);
  id = asked.id;
  if (asked.outcome == Outcome::kNeedsTokens) return false;
  proxy = FindProxy(latched, ask.txn.id);
  if (proxy == nullptr) Fail(Cause::kSiteDown, "the lease has run out");
  Requests& requests = requests_[ask.txn.id];
  if (asked.outcome == Outcome::kGranted) {
    requests.held.insert(ask.request);
    Answer({ask.request, asked.token});
    return true;
  }
  if (asked.outcome == Outcome::kQueued) {
    requests.waiting[ask.request] = asked.id;
    ReportNews(latched, *proxy);
    if (!requests.waiting.contains(ask.request)) return true;
  }
  const table::Key key(latched.header(), lock.site.id, lock.name);
  Answer({.request = ask.request, .detail = DescribeOthers(latched, *proxy, key)});
  return true;
}

void Home::On(const wire::Ask& ask) {
  flat::Require(!ask.name.empty() && ask.name.size() <= kMaxNameBytes &&
                !placed_.contains(ask.request));
  if (ask.epoch != 0 && SetAside(ask)) return;
  // First, so that the origin's Drop clears up after any failure.
  Placed& placed =
      placed_[ask.request] = {ask.txn.id, kNoSite, ask.name, ask.mode, ask.scope, 0, ask.epoch};
  try {
    const LockSpec lock = {ask.name, hosts::FindOwnSite(session_, ask.site), ask.mode, ask.scope};
    placed.site = lock.site.id;
    if (FailsOver(session_, placed.site) != (ask.epoch != 0)) {
      Fail(Cause::kSiteDown, "the hosts do not agree yet whether site ", Quote(ask.site),
           " fails over");
    }
    WithRoom(session_, [&] {
      while (!UnderGraphLatch(
          session_, [&](const GraphLatched& latched) { return Place(latched, ask, lock); })) {
        ReserveTokens(session_, table::Key(session_.header(), lock.site.id, lock.name).partition);
      }
    });
  } catch (const Error& error) {
    // It will be put to the next home.
    if (ask.epoch != 0 && !IsInForce(reclaims_.at(ask.site)))
      return void(placed_.erase(ask.request));
    // The asker's own timeout and interrupt mean something else.
    const bool stalled = error.cause() == Cause::kTimeout || error.cause() == Cause::kInterrupted;
    Answer({.request = ask.request,
            .cause = stalled ? Cause::kSiteDown : error.cause(),
            .detail = std::string(error.detail())});
  }
}

void Home::On(const GraphLatched& latched, const wire::Drop& drop) {
  const auto entry = placed_.extract(drop.request);
  if (!entry) {
    for (auto& [site, reclaimed] : reclaims_) reclaimed.aside.erase(drop.request);
    return;
  }
  const Placed& placed = entry.mapped();
  if (const auto requests = requests_.find(placed.txn); requests != requests_.end()) {
    requests->second.held.erase(drop.request);
    requests->second.waiting.erase(drop.request);
  }
  // A prepared transaction ends whole, by its Fate.
  const Request* request = FindRequest(latched, placed);
  if (request != nullptr && !IsPrepared(latched[request->txn])) {
    // Its owner may have gone on to wait elsewhere, while searches still stopped here.
    if (request->wait && latched[request->txn].request_count > 1)
      latched.header().cluster.sweep_due = true;
    DropRequest(latched, *request);
  }
  EndIfIdle(latched, placed.txn);
}

void Home::On(const GraphLatched& latched, const wire::Regroup& regroup) {
  const Txn* proxy = FindProxy(latched, regroup.txn);
  if (proxy == nullptr) return;
  latched.Set(proxy->remote.sole_wait, false);
  latched.Commit();
  if (NodeOf(latched, *proxy).id == regroup.node.id) return SearchFrom(latched, *proxy);
  SetNode(latched, *proxy, regroup.node);
  deadlock::RecheckEveryWait(latched);
}

wire::AbortNotice Home::NoticeFor(const Txn& proxy, Cause cause, std::string detail) {
  wire::AbortNotice notice = {proxy.id, cause, std::move(detail)};
  if (cause != Cause::kWounded && cause != Cause::kKilled) return notice;
  const Requests& requests = requests_[proxy.id];
  for (const auto& [request, here] : requests.waiting) notice.requests.push_back(request);
  for (const RequestId request : requests.held) {
    if (notice.requests.size() >= kHoldsInNotice) break;
    notice.requests.push_back(request);
  }
  return notice;
}

void Home::Answer(wire::AskResult answer) {
  answer.epoch = placed_.at(answer.request).epoch;
  peer_.Send(answer);
}

void Home::ReportNews(const GraphLatched& latched, const Txn& proxy) {
  if (!proxy.remote.has_news) return;
  table::ClearNews(latched, proxy);
  std::unordered_set<RequestId> waits;
  for (const table::Wait& wait : WaitsOf(latched, proxy)) waits.insert(latched[wait.request].id);

  Requests& requests = requests_[proxy.id];
  std::vector<RequestId> lost;
  std::erase_if(requests.waiting, [&](const auto& entry) {
    if (waits.contains(entry.second)) return false;
    if (!IsInForce(placed_.at(entry.first))) return true;
    if (const Request* hold = FindRequest(latched, placed_.at(entry.first))) {
      requests.held.insert(entry.first);
      Answer({entry.first, hold->token});
    } else {
      lost.push_back(entry.first);
    }
    return true;
  });

  if (proxy.abort.cause != Cause::kNone) {
    wire::AbortNotice notice =
        NoticeFor(proxy, proxy.abort.cause, ReadBlob(latched, proxy.abort.detail));
    notice.requests.insert(notice.requests.end(), lost.begin(), lost.end());
    peer_.Send(notice);
    WriteBlob(latched, proxy.abort.detail, {});
    latched.Set(proxy.abort.cause, Cause::kNone);
  }
  // Without a notice, only a holder in doubt ends a wait so.
  for (const RequestId request : lost) {
    const Placed& placed = placed_.at(request);
    const LockSpec lock = {placed.name, {placed.site}, placed.mode};
    Answer({.request = request,
            .cause = Cause::kInDoubt,
            .detail = twophase::FindDoubt(latched, lock, twophase::Reap::kNo)
                          .value_or("its holder was in doubt; ask again")});
  }
  TrimJournal(latched, proxy.two_phase.refusals, 0, 0);
  latched.Commit();
}

void Home::RepeatWound(const GraphLatched& latched, const Txn& proxy) {
  wire::AbortNotice notice = NoticeFor(proxy, Cause::kWounded,
                                       Concat("is in the way of an older transaction at host ",
                                              Quote(hosts::NameOfHost(latched, kThisHost))));
  notice.only_if_waiting = true;
  peer_.Send(notice);
}

void Home::ReportKept(const GraphLatched& latched) {
  for (const Txn& txn : table::NamedTxnsOf(latched, nullptr)) {
    if (txn.remote.host == peer_.id && IsPrepared(txn)) peer_.Send(wire::Keeping{txn.id});
  }
}

void Home::Prepare(TxnId id, std::string_view note) {
  const std::string name = UnderGraphLatch(session_, [&](const GraphLatched& latched) {
    const Txn* proxy = FindProxy(latched, id);
    if (proxy == nullptr) Fail(Cause::kLeaseLost, "its locks at another host are gone");
    return std::string(IsPrepared(*proxy) ? "" : proxy->name.view());
  });
  if (!name.empty()) twophase::PrepareTxn(session_, name, note);
}

void Home::On(const wire::Fate& fate) {
  const std::string name = UnderGraphLatch(session_, [&](const GraphLatched& latched) {
    const Txn* proxy = FindProxy(latched, fate.txn);
    if (proxy == nullptr || !IsPrepared(*proxy)) return std::string();
    if (fate.live_attempt == proxy->rank.restarts + 1) return std::string();
    if (!fate.ended && proxy->lease.ttl_ns != 0) twophase::LetGo(latched, *proxy);
    return std::string(fate.ended ? proxy->name.view() : "");
  });
  if (name.empty()) return;
  try {
    twophase::ResolvePrepared(
        session_, fate.txn, name,
        fate.committed ? twophase::Resolution::kCommit : twophase::Resolution::kRollback);
  } catch (const Error& error) {
    // Someone here has just resolved it.
    if (error.cause() != Cause::kInvalid) throw;
  }
  requests_.erase(fate.txn);
}

}  // namespace lockgraph::cluster
