#include "cluster/home.h"

#include <unordered_set>

#include "protocol/flat.h"
#include "space/asking.h"
#include "space/detection.h"
#include "space/endings.h"
#include "space/in_doubt.h"
#include "space/prepared.h"
#include "space/sites.h"
#include "table/blob.h"
#include "table/txns.h"

namespace lockgraph::cluster {
namespace {

using table::Outcome;

// Enough that one of them is still there, unless the transaction has moved on.
constexpr std::size_t kHoldsInVerdict = 64;

std::string FreeProxyName(Session& session, std::string_view name, std::string_view host) {
  for (int twin = 1;; ++twin) {
    const std::string suffix = Concat(twin > 1 ? Concat("#", twin) : "", "@", host);
    std::size_t size = std::min(name.size(), kMaxLabelBytes - suffix.size());
    while (size > 0 && size < name.size() && (name[size] & 0xc0) == 0x80) --size;
    std::string chosen = Concat(name.substr(0, size), suffix);
    if (table::FindTxn(session, chosen) == nullptr) return chosen;
  }
}

}  // namespace

const Txn* Home::FindProxy(TxnId id) {
  const Txn* txn = table::FindTxn(session_, id);
  return txn != nullptr && txn->host == peer_.id ? txn : nullptr;
}

const Txn& Home::MakeProxy(const wire::Identity& identity) {
  protocol::flat::Require(identity.id != 0 && !identity.name.empty() && identity.key.timestamp > 0);
  const Txn* proxy = table::FindTxn(session_, identity.id);
  if (proxy == nullptr) {
    proxy = &table::AddNamedTxn(session_, FreeProxyName(session_, identity.name, peer_.name),
                                nullptr, identity.id);
    table::MakeProxy(session_, *proxy, peer_.id);
    session_.Set(proxy->ttl_ns, session_.header().cluster.lease_ns.load());
  } else if (proxy->host != peer_.id) {
    Fail(Cause::kInvalid, "two hosts have drawn the same transaction numbers; close every ",
         "connection and the agent of one, which then draws again");
  }
  const VictimKey& key = identity.key;
  const std::uint32_t here = proxy->request_count - proxy->wait_count;
  session_.Set(proxy->timestamp, key.timestamp);
  session_.Set(proxy->priority, key.priority);
  session_.Set(proxy->work, key.work);
  session_.Set(proxy->restarts, key.restarts);
  session_.Set(proxy->locks_elsewhere, key.locks - std::min(key.locks, here));
  session_.Commit();
  return *proxy;
}

void Home::SetNode(const Txn& proxy, const wire::Identity& node) {
  const Txn* leader = node.id != proxy.id ? &MakeProxy(node) : nullptr;
  const Txn* before = session_.Find(proxy.leader);
  if (leader == before) return;
  if (leader != nullptr) {
    // News of other regroupings may be on its way, and a leader must have no leader meanwhile.
    SetLeader(session_, *leader, nullptr);
    for (const Txn& follower : FollowersOf(session_, proxy)) {
      SetLeader(session_, follower, leader);
      session_.Commit();
    }
  }
  SetLeader(session_, proxy, leader);
  session_.Commit();
  if (before != nullptr) EndIfIdle(before->id);
}

void Home::EndIfIdle(TxnId id) {
  const Txn* proxy = FindProxy(id);
  if (proxy == nullptr) return void(requests_.erase(id));
  if (proxy->request_count != 0 || !proxy->followers.empty() || space::IsPrepared(*proxy)) return;
  ReportNews(*proxy);
  const TxnId leader = NodeOf(session_, *proxy).id;
  requests_.erase(id);
  DoChore(session_, *proxy, table::Chore::kEnd);
  if (leader != id) EndIfIdle(leader);
}

const Request* Home::FindRequest(const Placed& placed) {
  const Txn* proxy = FindProxy(placed.txn);
  if (proxy == nullptr) return nullptr;
  const table::Key key(session_.header(), placed.site, placed.name);
  return table::Latched(session_, key.partition.latch, [&]() -> const Request* {
    const table::Resource* resource = FindResource(session_, key);
    if (resource == nullptr) return nullptr;
    for (const auto& requests : {Holders(session_, *resource), Waiters(session_, *resource)}) {
      for (const Request& request : requests) {
        if (request.txn == session_.RefOf(*proxy) && request.mode() == placed.mode &&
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
    Fail(Cause::kInvalid, "host ", Quote(space::NameOfHost(session_, kThisHost)), " has ", key,
         " = ", ours, ", and host ", Quote(peer_.name), " has ", theirs,
         "; give both the same with ", "lock_config()");
  };
  const auto word = [](VictimPolicy policy) {
    return kVictimPolicyWords.at(static_cast<std::size_t>(policy));
  };
  check("deadlock", Word(settings.method), Word(ask.method));
  check("victim", word(settings.victim), word(ask.victim));
}

bool Home::Place(const wire::Ask& ask, const space::LockSpec& lock) {
  CheckAgreement(ask);
  CheckUp(session_, lock.site);
  if (const auto doubt = FindDoubt(session_, lock)) Fail(Cause::kInDoubt, *doubt);
  if (const Txn* known = FindProxy(ask.txn.id)) {
    space::RefuseIfPrepared(*known, "ask for more locks");
    ReportNews(*known);
  }
  ReapInTheWay(session_, MakeProxy(ask.txn), lock);
  const Txn* proxy = FindProxy(ask.txn.id);
  if (proxy == nullptr) Fail(Cause::kSiteDown, "the lease has run out");
  SetNode(*proxy, ask.node);
  if (!ask.alone) NodeOf(session_, *proxy).may_block_others = true;

  RequestId& id = placed_.at(ask.request).id;
  const space::Asked asked = AskAndCheck(
      session_, *proxy, lock, ask.may_queue ? table::Reach::kQueue : table::Reach::kGrantOnly, &id);
  id = asked.id;
  if (asked.outcome == Outcome::kNeedsTokens) return false;
  proxy = FindProxy(ask.txn.id);
  if (proxy == nullptr) Fail(Cause::kSiteDown, "the lease has run out");
  Requests& requests = requests_[ask.txn.id];
  if (asked.outcome == Outcome::kGranted) {
    requests.held.insert(ask.request);
    peer_.Send(wire::Answer{ask.request, asked.token});
    return true;
  }
  if (asked.outcome == Outcome::kQueued) {
    requests.waiting[ask.request] = asked.id;
    ReportNews(*proxy);
    if (!requests.waiting.contains(ask.request)) return true;
  }
  const table::Key key(session_.header(), lock.site.id, lock.name);
  peer_.Send(wire::Answer{.request = ask.request, .detail = DescribeOthers(session_, *proxy, key)});
  return true;
}

void Home::On(const wire::Ask& ask) {
  protocol::flat::Require(!ask.name.empty() && ask.name.size() <= kMaxNameBytes &&
                          !placed_.contains(ask.request));
  // First, so that the origin's Drop clears up after any failure.
  Placed& placed = placed_[ask.request] = {ask.txn.id, kNoSite, ask.name, ask.mode, ask.scope};
  try {
    const space::LockSpec lock = {ask.name, space::FindOwnSite(session_, ask.site), ask.mode,
                                  ask.scope};
    placed.site = lock.site.id;
    WithRoom(session_, [&] {
      while (!UnderGraphLatch(session_, [&] { return Place(ask, lock); })) {
        ReserveTokens(session_, table::Key(session_.header(), lock.site.id, lock.name).partition);
      }
    });
  } catch (const Error& error) {
    // The asker's own timeout and interrupt mean something else.
    const bool stalled = error.cause() == Cause::kTimeout || error.cause() == Cause::kInterrupted;
    peer_.Send(wire::Answer{.request = ask.request,
                            .cause = stalled ? Cause::kSiteDown : error.cause(),
                            .detail = std::string(error.detail())});
  }
}

void Home::On(const wire::Drop& drop) {
  const auto entry = placed_.extract(drop.request);
  if (!entry) return;
  const Placed& placed = entry.mapped();
  if (const auto requests = requests_.find(placed.txn); requests != requests_.end()) {
    requests->second.held.erase(drop.request);
    requests->second.waiting.erase(drop.request);
  }
  // A prepared transaction ends whole, by its Fate.
  const Request* request = FindRequest(placed);
  if (request != nullptr && !space::IsPrepared(session_[request->txn]))
    DropRequest(session_, *request);
  EndIfIdle(placed.txn);
}

void Home::On(const wire::Regroup& regroup) {
  const Txn* proxy = FindProxy(regroup.txn);
  if (proxy == nullptr) return;
  SetNode(*proxy, regroup.node);
  RecheckEveryWait(session_);
}

wire::Verdict Home::VerdictOn(const Txn& proxy, Cause cause, std::string detail) {
  wire::Verdict verdict = {proxy.id, cause, std::move(detail)};
  if (cause != Cause::kWounded && cause != Cause::kKilled) return verdict;
  const Requests& requests = requests_[proxy.id];
  for (const auto& [request, here] : requests.waiting) verdict.requests.push_back(request);
  for (const RequestId request : requests.held) {
    if (verdict.requests.size() >= kHoldsInVerdict) break;
    verdict.requests.push_back(request);
  }
  return verdict;
}

void Home::ReportNews(const Txn& proxy) {
  if (!proxy.has_news) return;
  table::ClearNews(session_, proxy);
  std::unordered_set<RequestId> waits;
  for (const table::Wait& wait : WaitsOf(session_, proxy)) waits.insert(session_[wait.request].id);

  Requests& requests = requests_[proxy.id];
  std::vector<RequestId> lost;
  std::erase_if(requests.waiting, [&](const auto& entry) {
    if (waits.contains(entry.second)) return false;
    if (const Request* hold = FindRequest(placed_.at(entry.first))) {
      requests.held.insert(entry.first);
      peer_.Send(wire::Answer{entry.first, hold->token});
    } else {
      lost.push_back(entry.first);
    }
    return true;
  });

  if (proxy.abort_cause != Cause::kNone) {
    wire::Verdict verdict =
        VerdictOn(proxy, proxy.abort_cause, ReadBlob(session_, proxy.abort_detail));
    verdict.requests.insert(verdict.requests.end(), lost.begin(), lost.end());
    peer_.Send(verdict);
    WriteBlob(session_, proxy.abort_detail, {});
    session_.Set(proxy.abort_cause, Cause::kNone);
  }
  // Without a verdict, only a holder in doubt ends a wait so.
  for (const RequestId request : lost) {
    const Placed& placed = placed_.at(request);
    const space::LockSpec lock = {placed.name, {placed.site}, placed.mode};
    peer_.Send(wire::Answer{.request = request,
                            .cause = Cause::kInDoubt,
                            .detail = FindDoubt(session_, lock, space::Reap::kNo)
                                          .value_or("its holder was in doubt; ask again")});
  }
  TrimJournal(session_, proxy.refusals, 0, 0);
  session_.Commit();
}

void Home::RepeatWound(const Txn& proxy) {
  wire::Verdict verdict = VerdictOn(proxy, Cause::kWounded,
                                    Concat("is in the way of an older transaction at host ",
                                           Quote(space::NameOfHost(session_, kThisHost))));
  verdict.only_if_waiting = true;
  peer_.Send(verdict);
}

void Home::ReportKept() {
  for (const Txn& txn : table::NamedTxnsOf(session_, nullptr)) {
    if (txn.host == peer_.id) peer_.Send(wire::Keeping{txn.id});
  }
}

void Home::Prepare(TxnId id, std::string_view note) {
  const std::string name = UnderGraphLatch(session_, [&] {
    const Txn* proxy = FindProxy(id);
    if (proxy == nullptr) Fail(Cause::kLeaseLost, "its locks at another host are gone");
    return std::string(space::IsPrepared(*proxy) ? "" : proxy->name.view());
  });
  if (!name.empty()) PrepareTxn(session_, name, note);
}

void Home::On(const wire::Fate& fate) {
  const std::string name = UnderGraphLatch(session_, [&] {
    const Txn* proxy = FindProxy(fate.txn);
    if (proxy == nullptr || !space::IsPrepared(*proxy)) return std::string();
    if (!fate.ended && proxy->ttl_ns != 0) LetGo(session_, *proxy);
    return std::string(fate.ended ? proxy->name.view() : "");
  });
  if (name.empty()) return;
  try {
    ResolvePrepared(session_, fate.txn, name,
                    fate.committed ? space::Resolution::kCommit : space::Resolution::kRollback);
  } catch (const Error& error) {
    // Someone here has just resolved it.
    if (error.cause() != Cause::kInvalid) throw;
  }
  requests_.erase(fate.txn);
}

}  // namespace lockgraph::cluster
