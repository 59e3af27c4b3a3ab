#include "space/named.h"

#include "deadlock/detection.h"
#include "hosts/hosts.h"
#include "hosts/outbox.h"
#include "hosts/txn_names.h"
#include "lock/asking.h"
#include "lock/endings.h"
#include "lock/graph_latch.h"
#include "lock/hooks.h"
#include "lock/reaper.h"
#include "lock/sites.h"
#include "lock/sleeper.h"
#include "lock/tokens.h"
#include "lock/watch.h"
#include "remote/requests.h"
#include "table/events.h"
#include "table/txns.h"
#include "twophase/in_doubt.h"

namespace lockgraph::space {
namespace {

using table::Cleanup;

std::string MakeUpName(const GraphLatched& latched) {
  for (auto number = table::SerialOf(latched.header().last_txn) + 1;; ++number) {
    std::string name = Concat("txn:", number);
    if (table::FindTxn(latched, name) == nullptr) return name;
  }
}

void ExtendLease(const GraphLatched& latched, const Txn& txn) {
  if (txn.lease.ttl_ns == 0) return;
  const std::int64_t expires_ns = os::DeadlineAfter(txn.lease.ttl_ns);
  const std::int64_t& horizon_ns = latched.header().lease_horizon_ns;
  latched.Set(txn.lease.expires_ns, expires_ns);
  latched.Set(horizon_ns, std::max(horizon_ns, expires_ns));
}

// With a request, how that one stands; with 0, how all of them do.
Progress ProgressOf(const GraphLatched& latched, TxnId id, RequestId request) {
  const Txn* txn = table::FindTxn(latched, id);
  if (txn == nullptr || txn->abort.cause != Cause::kNone) return Progress::kAborted;
  const bool waits =
      request != 0 ? table::FindWait(latched, *txn, request) != nullptr : !txn->waits.empty();
  return waits ? Progress::kWaiting : Progress::kGranted;
}

struct Requested {
  Progress progress = Progress::kAborted;
  TxnId txn = 0;
  RequestId request = 0;
};

// Empty where tokens must be reserved first.
std::optional<Requested> RequestOnce(const GraphLatched& latched, std::string_view name,
                                     const LockSpec& lock) {
  ReapInTheWay(latched, hosts::ExpectNamed(latched, name), lock);
  const std::optional<std::string> doubt = twophase::FindDoubt(latched, lock);
  const Txn& txn = hosts::ExpectNamed(latched, name);
  twophase::RefuseIfPrepared(txn, "ask for more locks");
  CheckUp(latched, lock.site);
  if (txn.abort.cause != Cause::kNone) return Requested();
  if (doubt) Fail(Cause::kInDoubt, *doubt);
  const TxnId id = txn.id;
  const lock::Asked asked = AskAndCheck(latched, txn, lock, table::Reach::kQueue);
  if (asked.outcome == table::Outcome::kNeedsTokens) return std::nullopt;
  if (const Txn* asker = table::FindTxn(latched, id)) {
    twophase::ForgetRefusals(latched, *asker, lock.site.id, lock.name, lock.mode);
  }
  // Looking for a deadlock can find a prepared holder dead, and so refuse this request.
  if (const auto found = twophase::FindDoubt(latched, lock, twophase::Reap::kNo))
    Fail(Cause::kInDoubt, *found);
  return Requested{ProgressOf(latched, id, asked.id), id, asked.id};
}

// Only the oldest wait's blockers are checked, as the others cannot end the wait before it does.
Progress RecheckWaits(const GraphLatched& latched, TxnId id) {
  twophase::RaiseIfAnyWaitInDoubt(latched, id);
  for (RequestId checked = 0;;) {
    const Txn* txn = table::FindTxn(latched, id);
    if (txn == nullptr) return Progress::kAborted;
    if (ReapIfGone(latched, *txn)) continue;
    const table::Wait* oldest = table::WaitsOf(latched, *txn).First();
    if (oldest == nullptr || latched[oldest->request].id == checked) {
      if (oldest != nullptr) NoteIfLong(latched, latched[oldest->request]);
      twophase::RaiseIfRefused(latched, *txn);
      remote::RaiseIfAnyRefusedElsewhere(latched, *txn);
      latched.Set(txn->sleeper, latched.RefOf(latched.slot()));
      return ProgressOf(latched, id, 0);
    }
    checked = latched[oldest->request].id;
    ReapBlockers(latched, id, checked);
  }
}

}  // namespace

std::string_view Word(Progress progress) {
  if (progress == Progress::kAborted) return "aborted";
  return progress == Progress::kGranted ? "granted" : "waiting";
}

std::string Begin(Session& session, std::optional<std::string_view> name, std::int64_t priority,
                  std::int64_t ttl_ns) {
  if (name && name->starts_with(table::kConnectionPrefix)) {
    Fail(Cause::kInvalid, "a transaction cannot be named ", Quote(*name),
         ", as names that start with '", table::kConnectionPrefix, "' are the connections' own");
  }
  return WithRoom(session, [&] {
    return UnderGraphLatch(session, [&](const GraphLatched& latched) {
      std::string chosen = name ? std::string(*name) : MakeUpName(latched);
      if (const Txn* taken = hosts::FindLive(latched, chosen)) {
        Fail(
            Cause::kInvalid, "transaction ", Quote(chosen), " already exists; end it with ",
            "lock_commit() or lock_rollback()",
            IsPrepared(*taken) ? ", as it is prepared" : ", or start it again with lock_restart()");
      }
      const Txn& txn = AddNamedTxn(latched, chosen, ttl_ns == 0 ? &session.slot() : nullptr);
      session.Set(txn.rank.priority, priority);
      session.Set(txn.lease.ttl_ns, ttl_ns);
      ExtendLease(latched, txn);
      return chosen;
    });
  });
}

void Renew(Session& session, std::string_view name) {
  UnderGraphLatch(session, [&](const GraphLatched& latched) {
    const Txn& txn = hosts::ExpectNamed(latched, name);
    RaiseIfAborted(latched, txn);
    if (txn.two_phase.phase == table::Phase::kInDoubt) {
      Fail(Cause::kInDoubt, "the holder of the lease, ", twophase::DescribeDoubt(latched, txn));
    }
    if (txn.lease.ttl_ns == 0) {
      Fail(Cause::kInvalid, "transaction ", Quote(name),
           " has no lease; give lock_begin() a ttl_ms");
    }
    ExtendLease(latched, txn);
  });
}

Progress RequestFor(Session& session, std::string_view name, const LockSpec& lock) {
  const Requested requested = WithRoom(session, [&] {
    for (;;) {
      const auto made = UnderGraphLatch(
          session, [&](const GraphLatched& latched) { return RequestOnce(latched, name, lock); });
      if (made) return *made;
      ReserveTokens(session, table::Key(session.header(), lock.site.id, lock.name).partition);
    }
  });
  if (requested.progress != Progress::kWaiting || !hosts::IsRemote(session, lock.site.id)) {
    return requested.progress;
  }
  remote::AwaitAnswer(session, requested.txn, requested.request, os::kForeverNs);
  return UnderGraphLatch(session, [&](const GraphLatched& latched) {
    return ProgressOf(latched, requested.txn, requested.request);
  });
}

Progress WaitFor(Session& session, std::string_view name, std::int64_t timeout_ns) {
  lock::Sleeper sleeper(session, timeout_ns);
  lock::Watch watch(session, sleeper);
  TxnId id = 0;
  bool may_be_watched = false;
  for (bool first = true;; first = false) {
    const Cause stop = sleeper.ReasonToStop();
    const Progress progress = UnderGraphLatch(session, [&](const GraphLatched& latched) {
      if (first) id = hosts::ExpectNamed(latched, name).id;
      const Progress now = RecheckWaits(latched, id);
      const Txn* txn = table::FindTxn(latched, id);
      may_be_watched = txn != nullptr && txn->remote.mirror_count == 0;
      sleeper.Listen(latched);
      return now;
    });
    if (progress != Progress::kWaiting || stop == Cause::kTimeout) return progress;
    if (stop == Cause::kInterrupted) {
      Fail(stop, "transaction ", Quote(name), " is still waiting, and keeps its places");
    }
    if (!first || !sleeper.Linger(true)) watch.Nap(lock::kFrontTickNs, may_be_watched ? id : 0);
  }
}

Token TokenOf(Session& session, std::string_view name, std::string_view lock, SiteRef site) {
  const table::Key key(session.header(), site.id, lock);
  return UnderGraphLatch(session, [&](const GraphLatched& latched) {
    const Txn& txn = hosts::ExpectNamed(latched, name);
    RaiseIfAborted(latched, txn);
    return table::Latched(session, key.partition.latch, [&] {
      Token latest = 0;
      const Resource* resource = FindResource(session, key);
      if (resource == nullptr) return latest;
      ForEachHoldOf(session, *resource, session.RefOf(txn),
                    [&](const Request& hold) { latest = std::max(latest, hold.token); });
      return latest;
    });
  });
}

std::int64_t Withdraw(Session& session, std::string_view name, std::string_view lock,
                      SiteRef site) {
  const table::Key key(session.header(), site.id, lock);
  return UnderGraphLatch(session, [&](const GraphLatched& latched) {
    const Txn& txn = hosts::ExpectNamed(latched, name);
    twophase::RefuseIfPrepared(txn, "give up a lock");
    CheckUp(session, site);
    std::int64_t given_up = twophase::ForgetRefusals(latched, txn, site.id, lock, std::nullopt);
    std::vector<const Request*> found;
    table::Latched(session, key.partition.latch, [&] {
      const Resource* resource = FindResource(session, key);
      if (resource == nullptr) return;
      for (const Request& waiter : Waiters(session, *resource)) {
        if (found.size() == txn.wait_count) break;
        if (waiter.txn == session.RefOf(txn)) found.push_back(&waiter);
      }
      ForEachHoldOf(session, *resource, session.RefOf(txn),
                    [&](const Request& hold) { found.push_back(&hold); });
    });
    if (found.empty() && given_up == 0) {
      RaiseIfAborted(latched, txn);
      Fail(Cause::kNotHeld, Printable(name), " neither holds nor waits for ",
           DescribeLock(session, site.id, lock), "; ", DescribeOthers(latched, txn, key));
    }
    for (const Request* request : found) {
      given_up += request->count;
      DropRequest(latched, *request);
    }
    return given_up;
  });
}

std::int64_t AddWork(Session& session, std::string_view name, std::int64_t units) {
  return UnderGraphLatch(session, [&](const GraphLatched& latched) {
    const Txn& txn = hosts::ExpectTxn(latched, name);
    return table::WithTxnLatch(latched, txn, [&] {
      session.Set(txn.rank.work,
                  txn.rank.work > INT64_MAX - units ? INT64_MAX : txn.rank.work + units);
      return table::WorkOf(txn);
    });
  });
}

void Restart(Session& session, std::string_view name) {
  UnderGraphLatch(session, [&](const GraphLatched& latched) {
    const Txn& txn = hosts::ExpectNamed(latched, name);
    twophase::RefuseIfPrepared(txn, "be restarted");
    ExtendLease(latched, txn);
    RunCleanup(latched, txn, Cleanup::kRestart);
  });
}

std::int64_t Kill(Session& session, std::string_view name) {
  const HostId host = UnderGraphLatch(session, [&](const GraphLatched& latched) {
    return hosts::FindLive(latched, name) == nullptr ? hosts::HostInName(latched, name) : kThisHost;
  });
  const std::string pid = Concat(" (pid ", session.slot().pid, ")");
  if (host == kThisHost) return KillHere(session, name, Concat(session.own().name.view(), pid));
  return hosts::AskHost(session, host,
                        {.topic = wire::Topic::kKill,
                         .site = hosts::QualifiedName(session, session.own()) + pid,
                         .text = std::string(name)})
      .number;
}

std::int64_t KillHere(Session& session, std::string_view name, std::string_view killer) {
  return UnderGraphLatch(session, [&](const GraphLatched& latched) {
    const Txn* found = hosts::FindLive(latched, name);
    const Txn& txn = found != nullptr ? *found : hosts::ExpectTxn(latched, name);
    twophase::RefuseIfPrepared(txn, "be killed");
    if (hosts::IsProxy(txn) && !hosts::HasLease(session, txn.remote.host)) {
      Fail(Cause::kSiteDown, hosts::DescribeSilence(latched, txn.remote.host),
           "; its locks go with its lease");
    }
    if (hosts::IsProxy(txn)) session.hosts_to_await |= HostSet{1} << txn.remote.host;
    const std::int64_t holds = CountHolds(latched, txn);
    Abort(latched, txn, Cause::kKilled,
          Concat("was killed by ", killer, " and has lost its locks"));
    return holds;
  });
}

void Join(Session& session, std::optional<std::string_view> name) {
  TakeBackGivenUp(session);
  UnderGraphLatch(session, [&](const GraphLatched& latched) {
    const Txn& own = session.own();
    const Txn* leader = name ? &NodeOf(session, hosts::ExpectTxn(latched, *name)) : &own;
    if (leader == &own) {
      SetLeader(latched, own, nullptr);
    } else if (!own.graph.followers.empty()) {
      Fail(Cause::kInvalid, own.name.view(), " cannot join ", Quote(*name),
           ", as other connections have joined it");
    } else {
      table::WithTxnLatch(latched, *leader, [&] {
        // A hold that is kept for a turn must be on no cycle.
        if (leader->kind == TxnKind::kConnection && leader->owner) {
          DropGivenUpRequest(latched, latched[leader->owner]);
        }
        // With followers it keeps its age and its home, so it needs both now.
        if (leader->rank.timestamp == 0)
          session.Set(leader->rank.timestamp, NextTimestamp(session.header()));
        if (leader->graph.home == kNoSite) session.Set(leader->graph.home, kLocalSite);
        SetLeader(latched, own, leader);
      });
    }
    // Two nodes that become one can close a cycle.
    session.Commit();
    if (own.request_count != 0) deadlock::RecheckEveryWait(latched);
  });
}

}  // namespace lockgraph::space
