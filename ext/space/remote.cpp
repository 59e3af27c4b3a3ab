#include "space/remote.h"

#include "space/endings.h"
#include "space/errands.h"
#include "space/hosts.h"
#include "space/in_doubt.h"
#include "space/prevention.h"
#include "space/sites.h"
#include "space/sleeper.h"
#include "space/sql_transaction.h"
#include "table/blob.h"
#include "table/txns.h"

namespace lockgraph::space {
namespace {

using table::Mirror;

constexpr std::int64_t kLeastAnswerPatienceNs = os::kSecondNs / 2;

std::string DescribeLostSite(Session& session, SiteId site) {
  return Concat("site ", Quote(SiteName(session, site)),
                " is down: ", DescribeSilence(session, SiteAt(session, site).host));
}

void DropRefusedTwin(Session& session, const Txn& txn, const LockSpec& lock) {
  for (const table::Wait& wait : table::WaitsOf(session, txn)) {
    const Request& request = session[wait.request];
    const Resource& resource = session[request.resource];
    if (request.mirror && session[request.mirror].refusal != Cause::kNone &&
        request.mode() == lock.mode && resource.site == lock.site.id &&
        resource.name() == lock.name) {
      return DropRequest(session, request);
    }
  }
}

// Returns false where it must be left for now. Other mirrors may go with it.
bool LoseMirror(Session& session, const Mirror& mirror) {
  const Request& request = session[mirror.request];
  const Resource& resource = session[request.resource];
  const Txn& txn = session[request.txn];
  // Whether it is prepared will be known in a moment.
  if (txn.phase == table::Phase::kPreparing) return false;
  if (request.wait) {
    RefuseElsewhere(session, request, Cause::kSiteDown, DescribeLostSite(session, resource.site));
  } else if (IsPrepared(txn)) {
    // The home keeps it without a lease.
    table::DetachMirror(session, request);
    session.Commit();
  } else if (txn.abort_cause != Cause::kLeaseLost) {
    Abort(session, txn, Cause::kLeaseLost,
          Concat("has lost ", DescribeLock(session, resource.site, resource.name()),
                 " and its other locks there, as ", DescribeSilence(session, mirror.host)));
  } else {
    table::WithTxnLatch(session, txn, [&] { DropRequest(session, request); });
  }
  return true;
}

// Whether the answer has come. `stop` ends the wait for it.
bool TendAnswer(Session& session, TxnId id, RequestId request, Cause stop) {
  ExpireTrust(session);
  const Txn* txn = table::FindTxn(session, id);
  const Request* wait = txn != nullptr ? table::FindWait(session, *txn, request) : nullptr;
  if (wait == nullptr || !wait->mirror) return true;
  const Mirror& mirror = session[wait->mirror];
  const SiteId site = session[wait->resource].site;
  try {
    RaiseIfRefusedElsewhere(session, *wait);
    if (mirror.answered) return true;
    if (stop == Cause::kInterrupted)
      Fail(stop, "while waiting for site ", Quote(SiteName(session, site)));
    if (stop == Cause::kTimeout || !HasAgent(session)) {
      Fail(Cause::kSiteDown, DescribeLostSite(session, site));
    }
  } catch (const Error&) {
    table::WithTxnLatch(session, *txn, [&] { DropRequest(session, *wait); });
    throw;
  }
  session.Set(txn->sleeper, session.RefOf(session.slot()));
  return false;
}

}  // namespace

Asked AskElsewhere(Session& session, const Txn& txn, const LockSpec& lock, table::Reach reach) {
  if (!IsTrusted(session, SiteAt(session, lock.site.id).host)) {
    Fail(Cause::kSiteDown, DescribeLostSite(session, lock.site.id));
  }
  DropRefusedTwin(session, txn, lock);
  const table::Key key(session.header(), lock.site.id, lock.name);
  const table::Answer answer = table::WithTxnLatch(session, txn, [&] {
    return table::Latched(session, key.partition.latch,
                          [&] { return AskHome(session, txn, key, lock.mode, lock.scope, reach); });
  });
  const Asked asked = {answer.outcome, answer.request->id, answer.request->token};
  table::RingAgent(session);
  // The home judges the new wait, but not what the transaction holds here.
  const Method method = session.header().settings.method;
  if (answer.outcome == table::Outcome::kQueued && reach == table::Reach::kQueue &&
      IsPrevention(method)) {
    PreventAround(session, method, *answer.request);
  }
  return asked;
}

void RaiseIfRefusedElsewhere(Session& session, const Request& wait) {
  const Mirror* mirror = session.Find(wait.mirror);
  if (mirror == nullptr || mirror->refusal == Cause::kNone) return;
  Fail(mirror->refusal, mirror->detail ? ReadBlob(session, mirror->detail) : "the home refused it");
}

void RaiseIfAnyRefusedElsewhere(Session& session, const Txn& txn) {
  if (txn.mirror_count == 0) return;
  for (const table::Wait& wait : table::WaitsOf(session, txn)) {
    RaiseIfRefusedElsewhere(session, session[wait.request]);
  }
}

void RefuseElsewhere(Session& session, const Request& wait, Cause cause, std::string_view detail) {
  const Mirror& mirror = session[wait.mirror];
  table::IfRoom(session, [&] { WriteBlob(session, mirror.detail, detail); });
  RefuseMirror(session, mirror, cause);
  session.Commit();
  if (const Slot* sleeper = session.Find(session[wait.txn].sleeper)) session.Ring(*sleeper);
}

bool ExpireTrust(Session& session) {
  bool lost = false;
  for (HostId host = 1; host < kMaxHosts; ++host) {
    const auto mirrors = table::MirrorsAt(session, host);
    if (mirrors.First() == nullptr || IsTrusted(session, host)) continue;
    // Those that were left stay, so the search goes on after the last of them.
    const Mirror* left = nullptr;
    while (const Mirror* next =
               left != nullptr ? session.Find(left->of_host.next) : mirrors.First()) {
      if (LoseMirror(session, *next)) {
        lost = true;
      } else {
        left = next;
      }
    }
  }
  return lost;
}

void AwaitAnswer(Session& session, TxnId txn, RequestId request, std::int64_t timeout_ns) {
  Sleeper sleeper(session, std::max(timeout_ns, kLeastAnswerPatienceNs));
  for (Cause stop = Cause::kNone;; stop = sleeper.ReasonToStop()) {
    const bool answered = UnderGraphLatch(session, [&] {
      sleeper.Listen();
      return TendAnswer(session, txn, request, stop);
    });
    if (answered) return;
    sleeper.Nap(kFrontTickNs);
  }
}

void CheckOwnLeases(Session& session) {
  const HostSet trusted = TrustedHosts(session);
  for (HostId host = 1; host < kMaxHosts; ++host) {
    if ((trusted >> host & 1U) == 0 && !HostAt(session, host).mirrors.empty()) {
      UnderGraphLatch(session, [&] { ExpireTrust(session); });
      return;
    }
  }
}

bool IsStandingElsewhere(Session& session, std::string_view name, SiteRef site, Token token) {
  try {
    return AskHost(session, SiteAt(session, site.id).host,
                   {.topic = wire::Topic::kCheck,
                    .number = token,
                    .site = std::string(site.name),
                    .text = std::string(name)})
               .number != 0;
  } catch (const Error& error) {
    if (error.cause() != Cause::kSiteDown || UntoldAbort(session) != Cause::kLeaseLost) throw;
    return false;
  }
}

}  // namespace lockgraph::space
