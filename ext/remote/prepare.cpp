#include "remote/prepare.h"

#include "hosts/hosts.h"
#include "hosts/outbox.h"
#include "hosts/txn_names.h"
#include "lock/endings.h"
#include "lock/graph_latch.h"
#include "os/failure_point.h"
#include "table/txns.h"
#include "twophase/prepared.h"

namespace lockgraph::remote {

void PrepareEverywhere(Session& session, std::string_view name, std::string_view note) {
  TxnId id = 0;
  HostSet hosts = 0;
  RequestId newest = 0;
  bool needs_etcd = false;
  UnderGraphLatch(session, [&](const GraphLatched& latched) {
    const Txn& txn = hosts::ExpectNamed(latched, name);
    needs_etcd = twophase::FailoverDigest(latched, txn) != 0;
    if (txn.remote.mirror_count == 0 && !needs_etcd) return;
    id = twophase::ExpectPreparable(latched, name).id;
    for (const Request& hold : table::RequestsOf(session, txn)) {
      if (!hold.mirror || session[hold.mirror].host == kThisHost) continue;
      hosts |= HostSet{1} << session[hold.mirror].host % kMaxHosts;
      newest = std::max(newest, hold.id);
    }
    if (needs_etcd) session.Set(txn.remote.preparing_attempt, txn.rank.restarts + 1);
  });
  if (hosts == 0 && !needs_etcd) return twophase::PrepareTxn(session, name, note);
  try {
    const wire::Question prepare = {
        .topic = wire::Topic::kPrepare, .txn = id, .text = std::string(note)};
    for (const auto& [host, reply] : hosts::AskHosts(session, hosts, prepare)) {
      if (reply.cause != Cause::kNone) Fail(reply.cause, Printable(reply.bytes));
    }
    // After the hosts, as one that has seen the record takes the transaction for prepared.
    if (needs_etcd) {
      hosts::AskHost(session, kThisHost,
                     {.topic = wire::Topic::kRecord, .txn = id, .text = std::string(note)});
    }
    os::FailurePoint("prepare.elsewhere");
    twophase::PrepareTxn(session, name, note, newest);
  } catch (const Error& error) {
    UnderGraphLatch(session, [&](const GraphLatched& latched) {
      if (const Txn* txn = table::FindTxn(latched, id)) {
        Abort(latched, *txn, Cause::kLeaseLost, Concat("could not be prepared: ", error.detail()));
      }
    });
    throw;
  }
}

void ResolveAnywhere(Session& session, std::string_view name, twophase::Resolution resolution) {
  HostId origin = kThisHost;
  TxnId id = 0;
  bool in_doubt = false;
  if (hosts::IsTied(session)) {
    UnderGraphLatch(session, [&](const GraphLatched& latched) {
      const Txn* txn = hosts::FindLive(latched, name);
      if (txn == nullptr || !hosts::IsProxy(*txn) || !IsPrepared(*txn)) return;
      origin = txn->remote.host;
      id = txn->id;
      in_doubt = txn->two_phase.phase == table::Phase::kInDoubt;
    });
  }
  if (origin == kThisHost) return twophase::ResolveTxn(session, name, resolution);
  try {
    hosts::AskHost(session, origin,
                   {.topic = wire::Topic::kResolve,
                    .txn = id,
                    .number = resolution == twophase::Resolution::kCommit});
  } catch (const Error& error) {
    if (error.cause() != Cause::kSiteDown || !in_doubt) throw;
    twophase::ResolvePrepared(session, id, name, resolution);
  }
}

}  // namespace lockgraph::remote
