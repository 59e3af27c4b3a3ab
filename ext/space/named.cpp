#include "space/named.h"

#include "space/acquire.h"
#include "space/asking.h"
#include "space/detection.h"
#include "space/endings.h"
#include "space/hosts.h"
#include "space/in_doubt.h"
#include "space/reaper.h"
#include "space/remote.h"
#include "space/sites.h"
#include "space/sleeper.h"
#include "table/txns.h"

namespace lockgraph::space {
namespace {

using table::Chore;

std::string MakeUpName(Session& session) {
  for (auto number = table::SerialOf(session.header().last_txn) + 1;; ++number) {
    std::string name = Concat("txn:", number);
    if (table::FindTxn(session, name) == nullptr) return name;
  }
}

void ExtendLease(Session& session, const Txn& txn) {
  if (txn.ttl_ns == 0) return;
  const std::int64_t expires_ns = os::DeadlineAfter(txn.ttl_ns);
  const std::int64_t& horizon_ns = session.header().lease_horizon_ns;
  session.Set(txn.expires_ns, expires_ns);
  session.Set(horizon_ns, std::max(horizon_ns, expires_ns));
}

// With a request, how that one stands; with 0, how all of them do.
Progress ProgressOf(Session& session, TxnId id, RequestId request) {
  const Txn* txn = table::FindTxn(session, id);
  if (txn == nullptr || txn->abort_cause != Cause::kNone) return Progress::kAborted;
  const bool waits =
      request != 0 ? table::FindWait(session, *txn, request) != nullptr : !txn->waits.empty();
  return waits ? Progress::kWaiting : Progress::kGranted;
}

struct Requested {
  Progress progress = Progress::kAborted;
  TxnId txn = 0;
  RequestId request = 0;
};

// Empty where tokens must be reserved first.
std::optional<Requested> RequestOnce(Session& session, std::string_view name,
                                     const LockSpec& lock) {
  ReapInTheWay(session, ExpectNamed(session, name), lock);
  const std::optional<std::string> doubt = FindDoubt(session, lock);
  const Txn& txn = ExpectNamed(session, name);
  RefuseIfPrepared(txn, "ask for more locks");
  CheckUp(session, lock.site);
  if (txn.abort_cause != Cause::kNone) return Requested();
  if (doubt) Fail(Cause::kInDoubt, *doubt);
  const TxnId id = txn.id;
  const Asked asked = AskAndCheck(session, txn, lock, table::Reach::kQueue);
  if (asked.outcome == table::Outcome::kNeedsTokens) return std::nullopt;
  if (const Txn* asker = table::FindTxn(session, id)) {
    ForgetRefusals(session, *asker, lock.site.id, lock.name, lock.mode);
  }
  // Looking for a deadlock can find a prepared holder dead, and so refuse this request.
  if (const auto found = FindDoubt(session, lock, Reap::kNo)) Fail(Cause::kInDoubt, *found);
  return Requested{ProgressOf(session, id, asked.id), id, asked.id};
}

// Only the oldest wait's blockers are checked, as the others cannot end the wait before it does.
Progress TendWaits(Session& session, TxnId id) {
  RaiseIfAnyWaitInDoubt(session, id);
  for (RequestId checked = 0;;) {
    const Txn* txn = table::FindTxn(session, id);
    if (txn == nullptr) return Progress::kAborted;
    if (ReapIfGone(session, *txn)) continue;
    const table::Wait* oldest = table::WaitsOf(session, *txn).First();
    if (oldest == nullptr || session[oldest->request].id == checked) {
      RaiseIfRefused(session, *txn);
      RaiseIfAnyRefusedElsewhere(session, *txn);
      session.Set(txn->sleeper, session.RefOf(session.slot()));
      return ProgressOf(session, id, 0);
    }
    checked = session[oldest->request].id;
    ReapBlockers(session, id, checked);
  }
}

}  // namespace

std::string_view Word(Progress progress) {
  if (progress == Progress::kAborted) return "aborted";
  return progress == Progress::kGranted ? "granted" : "waiting";
}

void RaiseIfAborted(Session& session, const Txn& txn) {
  if (txn.abort_cause == Cause::kNone) return;
  Fail(txn.abort_cause, DescribeAbort(session, txn),
       "; its locks are gone, so call lock_restart() or lock_rollback()");
}

const Txn* FindLive(Session& session, std::string_view name) {
  const Txn* txn = table::FindTxn(session, name);
  // Other hosts and the cluster's tables show it with this host's name.
  if (txn == nullptr && name.find('@') != std::string_view::npos) {
    const std::string suffix = "@" + NameOfHost(session, kThisHost);
    if (name.ends_with(suffix))
      txn = table::FindTxn(session, name.substr(0, name.size() - suffix.size()));
  }
  const TxnId id = txn != nullptr ? txn->id : 0;
  return txn != nullptr && ReapIfGone(session, *txn) ? table::FindTxn(session, id) : txn;
}

const Txn& ExpectTxn(Session& session, std::string_view name) {
  const Txn* txn = FindLive(session, name);
  if (txn != nullptr && IsProxy(*txn) && !IsAgent(session)) {
    Fail(Cause::kInvalid, "transaction ", Quote(name), " belongs to host ",
         Quote(NameOfHost(session, txn->host)), "; from here it can only be killed, or resolved ",
         "once it is prepared");
  }
  if (txn != nullptr) return *txn;
  Fail(Cause::kInvalid, "there is no transaction ", Quote(name),
       "; lock_begin() starts one, and lock_transactions lists them");
}

const Txn& ExpectNamed(Session& session, std::string_view name) {
  const Txn& txn = ExpectTxn(session, name);
  if (txn.kind == TxnKind::kNamed) return txn;
  Fail(Cause::kInvalid, Quote(name), " is a connection's own transaction, and this call takes one ",
       "from lock_begin()");
}

std::string Begin(Session& session, std::optional<std::string_view> name, std::int64_t priority,
                  std::int64_t ttl_ns) {
  if (name && name->starts_with(table::kConnectionPrefix)) {
    Fail(Cause::kInvalid, "a transaction cannot be named ", Quote(*name),
         ", as names that start with '", table::kConnectionPrefix, "' are the connections' own");
  }
  return WithRoom(session, [&] {
    return UnderGraphLatch(session, [&] {
      std::string chosen = name ? std::string(*name) : MakeUpName(session);
      if (const Txn* taken = FindLive(session, chosen)) {
        Fail(
            Cause::kInvalid, "transaction ", Quote(chosen), " already exists; end it with ",
            "lock_commit() or lock_rollback()",
            IsPrepared(*taken) ? ", as it is prepared" : ", or start it again with lock_restart()");
      }
      const Txn& txn = AddNamedTxn(session, chosen, ttl_ns == 0 ? &session.slot() : nullptr);
      session.Set(txn.priority, priority);
      session.Set(txn.ttl_ns, ttl_ns);
      ExtendLease(session, txn);
      return chosen;
    });
  });
}

void Renew(Session& session, std::string_view name) {
  UnderGraphLatch(session, [&] {
    const Txn& txn = ExpectNamed(session, name);
    RaiseIfAborted(session, txn);
    if (txn.phase == table::Phase::kInDoubt) {
      Fail(Cause::kInDoubt, "the holder of the lease, ", DescribeDoubt(session, txn));
    }
    if (txn.ttl_ns == 0) {
      Fail(Cause::kInvalid, "transaction ", Quote(name),
           " has no lease; give lock_begin() a ttl_ms");
    }
    ExtendLease(session, txn);
  });
}

Progress RequestFor(Session& session, std::string_view name, const LockSpec& lock) {
  const Requested requested = WithRoom(session, [&] {
    for (;;) {
      const auto made = UnderGraphLatch(session, [&] { return RequestOnce(session, name, lock); });
      if (made) return *made;
      ReserveTokens(session, table::Key(session.header(), lock.site.id, lock.name).partition);
    }
  });
  if (requested.progress != Progress::kWaiting || !IsRemote(session, lock.site.id)) {
    return requested.progress;
  }
  AwaitAnswer(session, requested.txn, requested.request, os::kForeverNs);
  return UnderGraphLatch(session,
                         [&] { return ProgressOf(session, requested.txn, requested.request); });
}

Progress WaitFor(Session& session, std::string_view name, std::int64_t timeout_ns) {
  Sleeper sleeper(session, timeout_ns);
  TxnId id = 0;
  for (bool first = true;; first = false) {
    const Cause stop = sleeper.ReasonToStop();
    const Progress progress = UnderGraphLatch(session, [&] {
      if (first) id = ExpectNamed(session, name).id;
      const Progress now = TendWaits(session, id);
      sleeper.Listen();
      return now;
    });
    if (progress != Progress::kWaiting || stop == Cause::kTimeout) return progress;
    if (stop == Cause::kInterrupted) {
      Fail(stop, "transaction ", Quote(name), " is still waiting, and keeps its places");
    }
    if (!first || !sleeper.Linger(true)) sleeper.Nap(kFrontTickNs);
  }
}

std::int64_t Withdraw(Session& session, std::string_view name, std::string_view lock,
                      SiteRef site) {
  const table::Key key(session.header(), site.id, lock);
  return UnderGraphLatch(session, [&] {
    const Txn& txn = ExpectNamed(session, name);
    RefuseIfPrepared(txn, "give up a lock");
    CheckUp(session, site);
    std::int64_t given_up = ForgetRefusals(session, txn, site.id, lock, std::nullopt);
    std::vector<const Request*> found;
    table::Latched(session, key.partition.latch, [&] {
      const Resource* resource = FindResource(session, key);
      if (resource == nullptr) return;
      for (const auto& requests : {Waiters(session, *resource), Holders(session, *resource)}) {
        for (const Request& request : requests) {
          if (request.txn == session.RefOf(txn)) found.push_back(&request);
        }
      }
    });
    if (found.empty() && given_up == 0) {
      RaiseIfAborted(session, txn);
      Fail(Cause::kNotHeld, Printable(name), " neither holds nor waits for ",
           DescribeLock(session, site.id, lock), "; ", DescribeOthers(session, txn, key));
    }
    for (const Request* request : found) {
      given_up += request->count;
      DropRequest(session, *request);
    }
    return given_up;
  });
}

std::int64_t AddWork(Session& session, std::string_view name, std::int64_t units) {
  return UnderGraphLatch(session, [&] {
    const Txn& txn = ExpectTxn(session, name);
    return table::WithTxnLatch(session, txn, [&] {
      session.Set(txn.work, txn.work > INT64_MAX - units ? INT64_MAX : txn.work + units);
      return table::WorkOf(txn);
    });
  });
}

void Restart(Session& session, std::string_view name) {
  UnderGraphLatch(session, [&] {
    const Txn& txn = ExpectNamed(session, name);
    RefuseIfPrepared(txn, "be restarted");
    ExtendLease(session, txn);
    DoChore(session, txn, Chore::kRestart);
  });
}

std::int64_t Kill(Session& session, std::string_view name) {
  return UnderGraphLatch(session, [&] {
    const Txn* found = FindLive(session, name);
    const Txn& txn = found != nullptr ? *found : ExpectTxn(session, name);
    RefuseIfPrepared(txn, "be killed");
    if (IsProxy(txn) && !IsTrusted(session, txn.host)) {
      Fail(Cause::kSiteDown, DescribeSilence(session, txn.host), "; its locks go with its lease");
    }
    if (IsProxy(txn)) session.hosts_to_await |= HostSet{1} << txn.host;
    const std::int64_t holds = CountHolds(session, txn);
    Abort(session, txn, Cause::kKilled,
          Concat("was killed by ", session.own().name.view(), " (pid ", session.slot().pid,
                 ") and has lost its locks"));
    return holds;
  });
}

void Join(Session& session, std::optional<std::string_view> name) {
  TakeBackGivenUp(session);
  UnderGraphLatch(session, [&] {
    const Txn& own = session.own();
    const Txn* leader = name ? &NodeOf(session, ExpectTxn(session, *name)) : &own;
    if (leader == &own) {
      SetLeader(session, own, nullptr);
    } else if (!own.followers.empty()) {
      Fail(Cause::kInvalid, own.name.view(), " cannot join ", Quote(*name),
           ", as other connections have joined it");
    } else {
      table::WithTxnLatch(session, *leader, [&] {
        // With followers it keeps its age and its home, so it needs both now.
        if (leader->timestamp == 0) session.Set(leader->timestamp, NextTimestamp(session.header()));
        if (leader->home == kNoSite) session.Set(leader->home, kLocalSite);
        SetLeader(session, own, leader);
      });
    }
    // Two nodes that become one can close a cycle.
    session.Commit();
    if (own.request_count != 0) RecheckEveryWait(session);
  });
}

}  // namespace lockgraph::space
