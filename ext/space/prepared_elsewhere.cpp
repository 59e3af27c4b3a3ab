#include "space/prepared_elsewhere.h"

#include "os/failure_point.h"
#include "space/endings.h"
#include "space/errands.h"
#include "space/hosts.h"
#include "space/in_doubt.h"
#include "space/named.h"
#include "space/prepared.h"
#include "table/txns.h"

namespace lockgraph::space {

void PrepareEverywhere(Session& session, std::string_view name, std::string_view note) {
  TxnId id = 0;
  HostSet hosts = 0;
  RequestId newest = 0;
  UnderGraphLatch(session, [&] {
    const Txn& txn = ExpectNamed(session, name);
    if (txn.mirror_count == 0) return;
    id = ExpectPreparable(session, name).id;
    for (const Request& hold : table::RequestsOf(session, txn)) {
      if (!hold.mirror) continue;
      hosts |= HostSet{1} << session[hold.mirror].host % kMaxHosts;
      newest = std::max(newest, hold.id);
    }
  });
  if (hosts == 0) return PrepareTxn(session, name, note);
  try {
    const wire::Question prepare = {
        .topic = wire::Topic::kPrepare, .txn = id, .text = std::string(note)};
    for (const auto& [host, reply] : AskHosts(session, hosts, prepare)) {
      if (reply.cause != Cause::kNone) Fail(reply.cause, Printable(reply.bytes));
    }
    os::FailurePoint("prepare.elsewhere");
    PrepareTxn(session, name, note, newest);
  } catch (const Error& error) {
    UnderGraphLatch(session, [&] {
      if (const Txn* txn = table::FindTxn(session, id)) {
        Abort(session, *txn, Cause::kLeaseLost, Concat("could not be prepared: ", error.detail()));
      }
    });
    throw;
  }
}

void ResolveAnywhere(Session& session, std::string_view name, Resolution resolution) {
  HostId origin = kThisHost;
  TxnId id = 0;
  bool in_doubt = false;
  if (IsTied(session)) {
    UnderGraphLatch(session, [&] {
      const Txn* txn = FindLive(session, name);
      if (txn == nullptr || !IsProxy(*txn) || !IsPrepared(*txn)) return;
      origin = txn->host;
      id = txn->id;
      in_doubt = txn->phase == table::Phase::kInDoubt;
    });
  }
  if (origin == kThisHost) return ResolveTxn(session, name, resolution);
  try {
    AskHost(
        session, origin,
        {.topic = wire::Topic::kResolve, .txn = id, .number = resolution == Resolution::kCommit});
  } catch (const Error& error) {
    if (error.cause() != Cause::kSiteDown || !in_doubt) throw;
    ResolvePrepared(session, id, name, resolution);
  }
}

}  // namespace lockgraph::space
