#include "space/row_commit.h"

#include "durable/durable_file.h"
#include "hosts/txn_names.h"
#include "lock/graph_latch.h"
#include "lock/own_abort.h"
#include "lock/sites.h"
#include "os/failure_point.h"
#include "space/named.h"
#include "table/mirrors.h"
#include "table/queues.h"
#include "table/txns.h"
#include "twophase/prepared.h"
#include "twophase/prepared_writes.h"

namespace lockgraph::space {
namespace {

// No waiter can slip in between, and none gets an edge that closes a cycle: the heir waits for
// nothing. Should the process die halfway, both transactions are reaped.
void HandOverHolds(const GraphLatched& latched, const Txn& heir) {
  const Txn& own = latched.own();
  ReportAbort(latched);
  latched.Set(heir.rank.timestamp,
              own.request_count != 0 ? own.rank.timestamp : heir.rank.timestamp);
  latched.Set(heir.graph.home, own.graph.home);
  heir.graph.may_block_others = true;
  latched.Commit();
  table::Latched(latched, latched.slot().latch, [&] {
    for (const Request& hold : table::RequestsOf(latched, own, Scope::kTransaction)) {
      const Resource& resource = latched[hold.resource];
      const bool fails_over = table::FailsOver(latched, resource.site);
      if (!hold.mirror && !fails_over) continue;
      Fail(Cause::kInvalid, "rows cannot be prepared, or committed to several files, under ",
           DescribeLock(latched, resource.site, resource.name()), ", a lock at ",
           fails_over ? "a failover site" : "another host");
    }
    for (const Request& hold : table::RequestsOf(latched, own, Scope::kTransaction)) {
      table::Latched(latched, PartitionOf(latched.header(), latched[hold.resource]).latch, [&] {
        table::MoveHold(latched, hold, heir);
        os::FailurePoint("prepare.handing_over");
      });
    }
  });
}

// After an error in a prepare, which may have reached the disk all the same.
void TakeBack(Session& session, const std::string& name) noexcept {
  try {
    try {
      twophase::ResolveTxn(session, name, twophase::Resolution::kRollback);
    } catch (const Error&) {
      twophase::AbandonTxn(session, name);
    }
  } catch (...) {
    // It ends, or falls in doubt, with the connection.
  }
}

}  // namespace

std::string PrepareWrites(Session& session, const std::optional<std::string>& name,
                          std::string_view note, const WriteSet& writes) {
  std::string txn = Begin(session, name, 0, 0);
  try {
    UnderGraphLatch(session, [&](const GraphLatched& latched) {
      HandOverHolds(latched, hosts::ExpectNamed(latched, txn));
    });
    twophase::PrepareTxn(session, txn, note, 0, [&](const durable::Durable& durable, TxnId id) {
      twophase::StoreWrites(durable, id, writes);
    });
  } catch (...) {
    TakeBack(session, txn);
    throw;
  }
  return txn;
}

void ResolveWrites(Session& session, std::int64_t mark, twophase::Resolution resolution) {
  const auto find = [&]() -> std::pair<TxnId, std::string> {
    const durable::Durable durable(session.space->database(), session.interrupted());
    store::Statement txn = durable.Prepare(
        "SELECT id, name FROM prepared JOIN prepared_writes ON txn = id WHERE mark = ?");
    if (!txn.With(mark).Step()) return {};
    return {static_cast<TxnId>(txn.Integer(0)), std::string(txn.Bytes(1))};
  };
  const auto [id, name] = find();
  try {
    if (id != 0) twophase::ResolvePrepared(session, id, name, resolution, true);
  } catch (const Error& error) {
    if (error.cause() != Cause::kInvalid || find().first != 0) throw;
  }
}

}  // namespace lockgraph::space
