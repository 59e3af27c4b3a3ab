// Wires the subjects together: defines lock/hooks.h and messaging/receivers.h.

#include "deadlock/cross_site.h"
#include "deadlock/detection.h"
#include "dining/forks.h"
#include "hosts/hosts.h"
#include "lock/endings.h"
#include "lock/graph_latched.h"
#include "lock/hooks.h"
#include "messaging/receivers.h"
#include "remote/requests.h"
#include "table/blob.h"
#include "table/txns.h"
#include "twophase/in_doubt.h"
#include "twophase/prepared.h"

namespace lockgraph {

namespace lock::hooks {

void OnNewEdges(const GraphLatched& latched, const table::Answer& answer) {
  deadlock::CheckNewEdges(latched, answer);
}

void OnGraphChanged(const GraphLatched& latched) { deadlock::RecheckEveryWait(latched); }

void OnTick(const GraphLatched& latched) { deadlock::CollectIfDue(latched); }

void CheckSite(const table::Actor& actor, SiteRef site) { hosts::CheckMayGrant(actor, site); }

std::optional<Error> FindRefusal(const GraphLatched& latched, const LockSpec& lock) {
  const std::optional<std::string> doubt = twophase::FindDoubt(latched, lock);
  return doubt ? std::optional(Error(Cause::kInDoubt, *doubt)) : std::nullopt;
}

lock::Asked Forward(const GraphLatched& latched, const Txn& txn, const LockSpec& lock,
                    table::Reach reach) {
  return remote::AskElsewhere(latched, txn, lock, reach);
}

void AwaitForwarded(Session& session, RequestId request, std::int64_t timeout_ns) {
  remote::AwaitAnswer(session, session.own().id, request, timeout_ns);
}

std::optional<ForwardedWait> LookAtForwarded(const GraphLatched& latched, const Request& wait) {
  const table::Mirror* mirror = latched.Find(wait.mirror);
  if (mirror == nullptr) return std::nullopt;
  return ForwardedWait{mirror->refusal, table::ReadBlob(latched, mirror->detail)};
}

bool ExpireForwarded(const GraphLatched& latched, const Txn* txn) {
  const bool has_mirrors = txn != nullptr ? txn->remote.mirror_count != 0 : hosts::IsTied(latched);
  return (has_mirrors || remote::IsMember(latched)) && remote::ExpireRemoteLeases(latched);
}

Loss MostThatAbortTakes(const Txn& txn) {
  if (IsPrepared(txn)) return Loss::kNothing;
  // A proxy's owner may be running.
  return hosts::IsProxy(txn) ? Loss::kWaits : Loss::kAnything;
}

void OnAborting(const GraphLatched& latched, const Txn& txn) {
  if (!hosts::IsProxy(txn)) return;
  NoteNews(latched, txn);
  table::WakeAgent(latched);
}

void OnEnding(const GraphLatched& latched, const Txn& txn) {
  if (IsPrepared(txn)) twophase::SetPhase(latched, txn, table::Phase::kOpen);
  const auto& agent = latched.header().cluster.agent;
  if (txn.kind == TxnKind::kConnection && agent == txn.owner) latched.Set(agent, {});
}

bool OnOrphaned(const GraphLatched& latched, const Txn& txn) {
  if (!IsPrepared(txn)) return false;
  twophase::LetGo(latched, txn);
  return true;
}

std::optional<bool> ExpireLease(const GraphLatched& latched, const Txn& txn) {
  if (!hosts::IsProxy(txn)) return std::nullopt;
  return remote::ExpireProxy(latched, txn);
}

void RefuseWaitersOf(const GraphLatched& latched, const Txn& txn) {
  twophase::RefuseWaiters(latched, txn);
}

void BeforeGraphLatch(Session& session) {
  if (session.header().phase_change_txn != 0) [[unlikely]] {
    twophase::RepairPhaseChange(session);
  }
}

std::string NameInErrors(const Session& session, const Txn& txn) {
  return hosts::IsAgent(session) ? hosts::QualifiedName(session, txn)
                                 : std::string(txn.name.view());
}

}  // namespace lock::hooks

namespace messaging {

messaging::Receiver ReceiverOf(protocol::Kind kind) {
  if (IsDetectorKind(kind))
    return {deadlock::ReceiveDetectorMessage, deadlock::DescribeDetectorMessage,
            deadlock::WindUpSearches};
  if (IsForkKind(kind)) return {dining::ReceiveForkMessage, dining::DescribeForkMessage};
  Fail(Cause::kInvalid, "nothing receives messages of kind ", Index(kind));
}

}  // namespace messaging

}  // namespace lockgraph
