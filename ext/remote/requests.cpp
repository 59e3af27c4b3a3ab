#include "remote/requests.h"

#include "deadlock/prevention.h"
#include "hosts/hosts.h"
#include "hosts/outbox.h"
#include "lock/endings.h"
#include "lock/graph_latch.h"
#include "lock/own_abort.h"
#include "lock/sites.h"
#include "lock/sleeper.h"
#include "table/blob.h"
#include "table/txns.h"

namespace lockgraph::remote {
namespace {

using table::Mirror;

constexpr std::int64_t kLeastAnswerTimeoutNs = os::kSecondNs / 2;

std::string DescribeLostSite(const GraphLatched& latched, SiteId site) {
  const bool is_moving = table::FailsOver(latched, site) && hosts::HasLease(latched, kThisHost) &&
                         hosts::HasAgent(latched);
  return Concat("site ", Quote(SiteName(latched, site)), " is down: ",
                is_moving ? "its home does not answer, and no other host has taken it over yet"
                          : hosts::DescribeSilence(latched, table::LessorOf(latched, site)));
}

void DropRefusedTwin(const GraphLatched& latched, const Txn& txn, const LockSpec& lock) {
  for (const table::Wait& wait : table::WaitsOf(latched, txn)) {
    const Request& request = latched[wait.request];
    const Resource& resource = latched[request.resource];
    if (request.mirror && latched[request.mirror].refusal != Cause::kNone &&
        request.mode() == lock.mode && resource.site == lock.site.id &&
        resource.name() == lock.name) {
      return DropRequest(latched, request);
    }
  }
}

// Returns false where it must be left for now. Other mirrors may go with it.
bool LoseMirror(const GraphLatched& latched, const Mirror& mirror) {
  const Request& request = latched[mirror.request];
  const Resource& resource = latched[request.resource];
  const Txn& txn = latched[request.txn];
  // Whether it is prepared will be known in a moment.
  if (txn.two_phase.phase == table::Phase::kPreparing) return false;
  if (request.wait) {
    RefuseElsewhere(latched, request, Cause::kSiteDown, DescribeLostSite(latched, resource.site));
  } else if (IsPrepared(txn)) {
    // The home keeps it without a lease.
    table::DetachMirror(latched, request);
    latched.Commit();
  } else if (txn.abort.cause != Cause::kLeaseLost) {
    Abort(latched, txn, Cause::kLeaseLost,
          Concat("has lost ", DescribeLock(latched, resource.site, resource.name()),
                 " and its other locks there, as ", hosts::DescribeSilence(latched, mirror.host)));
  } else {
    table::WithTxnLatch(latched, txn, [&] { DropRequest(latched, request); });
  }
  return true;
}

// Whether the answer has come. `stop` ends the wait for it.
bool CheckAnswer(const GraphLatched& latched, TxnId id, RequestId request, Cause stop) {
  ExpireRemoteLeases(latched);
  const Txn* txn = table::FindTxn(latched, id);
  const Request* wait = txn != nullptr ? table::FindWait(latched, *txn, request) : nullptr;
  if (wait == nullptr || !wait->mirror) return true;
  const Mirror& mirror = latched[wait->mirror];
  const SiteId site = latched[wait->resource].site;
  try {
    RaiseIfRefusedElsewhere(latched, *wait);
    if (mirror.answered) return true;
    if (stop == Cause::kInterrupted)
      Fail(stop, "while waiting for site ", Quote(SiteName(latched, site)));
    // At a failover site the next agent takes the request along, unless the lease ends first.
    if (stop == Cause::kTimeout || (mirror.host != kThisHost && !hosts::HasAgent(latched))) {
      Fail(Cause::kSiteDown, DescribeLostSite(latched, site));
    }
  } catch (const Error&) {
    table::WithTxnLatch(latched, *txn, [&] { DropRequest(latched, *wait); });
    throw;
  }
  latched.Set(txn->sleeper, latched.RefOf(latched.slot()));
  return false;
}

}  // namespace

lock::Asked AskElsewhere(const GraphLatched& latched, const Txn& txn, const LockSpec& lock,
                         table::Reach reach) {
  if (!hosts::HasLease(latched, table::LessorOf(latched, lock.site.id))) {
    Fail(Cause::kSiteDown, DescribeLostSite(latched, lock.site.id));
  }
  DropRefusedTwin(latched, txn, lock);
  const table::Key key(latched.header(), lock.site.id, lock.name);
  const table::Answer answer = table::WithTxnLatch(latched, txn, [&] {
    return table::Latched(latched, key.partition.latch,
                          [&] { return AskHome(latched, txn, key, lock.mode, lock.scope, reach); });
  });
  const lock::Asked asked = {answer.outcome, answer.request->id, answer.request->token};
  table::WakeAgent(latched);
  // The home judges the new wait, but not what the transaction holds here.
  const Method method = latched.header().settings.method;
  if (answer.outcome == table::Outcome::kQueued && reach == table::Reach::kQueue &&
      IsPrevention(method)) {
    deadlock::PreventAround(latched, method, *answer.request);
  }
  return asked;
}

void RaiseIfRefusedElsewhere(const GraphLatched& latched, const Request& wait) {
  const Mirror* mirror = latched.Find(wait.mirror);
  if (mirror == nullptr || mirror->refusal == Cause::kNone) return;
  Fail(mirror->refusal, mirror->detail ? ReadBlob(latched, mirror->detail) : "the home refused it");
}

void RaiseIfAnyRefusedElsewhere(const GraphLatched& latched, const Txn& txn) {
  if (txn.remote.mirror_count == 0) return;
  for (const table::Wait& wait : table::WaitsOf(latched, txn)) {
    RaiseIfRefusedElsewhere(latched, latched[wait.request]);
  }
}

void RefuseElsewhere(const GraphLatched& latched, const Request& wait, Cause cause,
                     std::string_view detail) {
  const Mirror& mirror = latched[wait.mirror];
  table::IfRoom(latched, [&] { WriteBlob(latched, mirror.detail, detail); });
  RefuseMirror(latched, mirror, cause);
  latched.Commit();
  if (const Slot* sleeper = latched.Find(latched[wait.txn].sleeper)) latched.Wake(*sleeper);
}

bool ExpireRemoteLeases(const GraphLatched& latched) {
  bool lost = false;
  for (HostId host = 0; host < kMaxHosts; ++host) {
    const auto mirrors = table::MirrorsAt(latched, host);
    const bool is_membership = host == kThisHost && IsMember(latched);
    if (mirrors.First() == nullptr && !is_membership) continue;
    if (!table::EndIfPast(HostAt(latched, host).lease_until_ns, os::BootNs())) continue;
    // Those that were left stay, so the search goes on after the last of them.
    const Mirror* left = nullptr;
    while (const Mirror* next =
               left != nullptr ? latched.Find(left->of_host.next) : mirrors.First()) {
      if (LoseMirror(latched, *next)) {
        lost = true;
      } else {
        left = next;
      }
    }
    if (is_membership) lost |= EndMembership(latched);
  }
  return lost;
}

void AwaitAnswer(Session& session, TxnId txn, RequestId request, std::int64_t timeout_ns) {
  lock::Sleeper sleeper(session, std::max(timeout_ns, kLeastAnswerTimeoutNs));
  for (Cause stop = Cause::kNone;; stop = sleeper.ReasonToStop()) {
    const bool answered = UnderGraphLatch(session, [&](const GraphLatched& latched) {
      sleeper.Listen(latched);
      return CheckAnswer(latched, txn, request, stop);
    });
    if (answered) return;
    sleeper.Nap(lock::kFrontTickNs);
  }
}

void CheckOwnLeases(Session& session) {
  const std::int64_t now_ns = os::BootNs();
  const HostId end = session.own().remote.mirror_count != 0 ? kMaxHosts : 1;
  for (HostId host = 0; host < end; ++host) {
    const table::Host& lessor = HostAt(session, host);
    if (lessor.lease_until_ns <= now_ns &&
        (!lessor.mirrors.empty() || (host == kThisHost && IsMember(session)))) {
      UnderGraphLatch(session, [&](const GraphLatched& latched) { ExpireRemoteLeases(latched); });
      return;
    }
  }
}

bool IsStandingElsewhere(Session& session, std::string_view name, SiteRef site, Token token) {
  if (!hosts::IsRemote(session, site.id)) return false;
  try {
    const HostId home = table::HomeOf(session, site.id);
    if (home == kThisHost) {
      Fail(Cause::kSiteDown, UnderGraphLatch(session, [&](const GraphLatched& latched) {
             return DescribeLostSite(latched, site.id);
           }));
    }
    return hosts::AskHost(session, home,
                          {.topic = wire::Topic::kCheck,
                           .number = token,
                           .site = std::string(site.name),
                           .text = std::string(name)})
               .number != 0;
  } catch (const Error& error) {
    if (error.cause() != Cause::kSiteDown || PendingAbort(session) != Cause::kLeaseLost) throw;
    return false;
  }
}

}  // namespace lockgraph::remote
