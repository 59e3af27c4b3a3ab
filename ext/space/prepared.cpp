#include "space/prepared.h"

#include "os/failure_point.h"
#include "space/asking.h"
#include "space/detection.h"
#include "space/endings.h"
#include "space/in_doubt.h"
#include "space/named.h"
#include "space/prepared_writes.h"
#include "space/sites.h"
#include "table/blob.h"
#include "table/txns.h"

namespace lockgraph::space {
namespace {

using table::Phase;

// For callers that have other business than the durable file.
table::Interrupted BriefPatience() {
  const std::int64_t deadline_ns = os::DeadlineAfter(os::kSecondNs / 4);
  return [deadline_ns] { return os::MonotonicNs() > deadline_ns; };
}

// Makes the side file agree with the durable file, which the mover has changed or not. Needs the
// graph latch. A death in here leaves the transit standing, and doing it again does no harm.
void ConcludeTransit(Session& session, bool changed) {
  const table::Header& header = session.header();
  const Txn* txn = table::FindTxn(session, header.transit_txn.load());
  if (txn != nullptr) {
    const bool orphan = !txn->owner && txn->ttl_ns == 0;
    const bool stays_prepared = txn->phase == Phase::kPreparing ? changed : !changed;
    if (txn->phase == Phase::kOpen) {
      // The mover had not begun, or this has been done already.
    } else if (stays_prepared && orphan) {
      FallInDoubt(session, *txn);
    } else if (stays_prepared) {
      SetPhase(session, *txn, Phase::kPrepared);
    } else if (orphan || txn->phase != Phase::kPreparing) {
      DoChore(session, *txn, table::Chore::kEnd);
    } else {
      SetPhase(session, *txn, Phase::kOpen);
      session.Commit();
      // It may have been spared a wound meanwhile.
      RecheckEveryWait(session);
    }
  }
  session.Commit();
  os::FailurePoint("transit.concluded");
  header.transit_txn = 0;
}

// The durable file, for moving one transaction into it or out of it.
class Transit {
 public:
  // First concludes any transit that was cut short.
  Transit(Session& session, table::Interrupted interrupted)
      : header_(session.header()), durable_(session.space->database(), std::move(interrupted)) {
    if (const TxnId id = header_.transit_txn; id != 0) {
      const bool stored = IsStored(durable_, id);
      const bool resolved = IsResolved(durable_, id);
      os::FailurePoint("transit.read");
      UnderGraphLatch(session, [&] {
        const Txn* txn = table::FindTxn(session, id);
        const bool preparing = txn != nullptr && txn->phase == Phase::kPreparing;
        ConcludeTransit(session, preparing ? stored : txn != nullptr && resolved);
      });
    }
    header_.transit_process = session.file().process();
  }
  // After an error only the file can tell whether its commit took effect.
  ~Transit() {
    header_.transit_process = header_.transit_txn != 0 ? table::kAbandonedSlot : table::kFreeSlot;
  }
  Transit(const Transit&) = delete;
  Transit& operator=(const Transit&) = delete;

  [[nodiscard]] const Durable& durable() const { return durable_; }
  // Needs the graph latch.
  void Begin(const Txn& txn) const { header_.transit_txn = txn.id; }

 private:
  const table::Header& header_;
  Durable durable_;
};

// Ends it where it is not prepared, and otherwise returns false. Needs the graph latch.
bool EndIfOpen(Session& session, const Txn& txn, Resolution resolution) {
  if (txn.phase != Phase::kOpen) return false;
  if (resolution == Resolution::kCommit) RaiseIfAborted(session, txn);
  DoChore(session, txn, table::Chore::kEnd);
  return true;
}

[[noreturn]] void FailResolved(std::string_view name, Resolution resolution) {
  Fail(Cause::kInvalid, "there is no transaction ", Quote(name),
       "; the last prepared one of that name was already ",
       resolution == Resolution::kCommit ? "committed" : "rolled back", ", which is final");
}

// Where the name was a prepared transaction's, says how that ended.
void ExplainIfResolved(Session& session, std::string_view name) {
  std::optional<Resolved> earlier;
  try {
    earlier = FindResolved(Durable(session.space->database(), BriefPatience()), name);
  } catch (const Error&) {
    // The caller's own error is still true.
    return;
  }
  if (earlier) FailResolved(name, earlier->resolution);
}

}  // namespace

const Txn& ExpectPreparable(Session& session, std::string_view name) {
  const Txn& txn = ExpectNamed(session, name);
  RefuseIfPrepared(txn, "be prepared again");
  RaiseIfAborted(session, txn);
  RaiseIfRefused(session, txn);
  if (const table::Wait* wait = table::WaitsOf(session, txn).First()) {
    const Resource& resource = session[session[wait->request].resource];
    Fail(Cause::kInvalid, "transaction ", Quote(name), " cannot be prepared while it waits for ",
         DescribeLock(session, resource.site, resource.name()),
         "; first call lock_wait() or lock_withdraw()");
  }
  for (const Request& hold : table::RequestsOf(session, txn)) {
    const SiteId site = session[hold.resource].site;
    CheckUp(session, {site, SiteName(session, site)});
  }
  return txn;
}

void ResolvePrepared(Session& session, TxnId id, std::string_view name, Resolution resolution,
                     bool dealt_with_rows) {
  const Transit transit(session, session.interrupted());
  DropWrites(transit.durable(), id, name, resolution, dealt_with_rows);
  const std::optional<Resolved> earlier = FindResolved(transit.durable(), name);
  const bool ended = UnderGraphLatch(session, [&] {
    const Txn* txn = table::FindTxn(session, id);
    if (txn == nullptr && earlier && earlier->txn == id) FailResolved(name, earlier->resolution);
    if (txn == nullptr) Fail(Cause::kInvalid, "transaction ", Quote(name), " has just ended");
    // A prepare that was under way may have failed.
    if (EndIfOpen(session, *txn, resolution)) return true;
    transit.Begin(*txn);
    return false;
  });
  if (ended) return;
  os::FailurePoint("resolve.begun");
  StoreResolution(transit.durable(), id, name, resolution);
  os::FailurePoint("resolve.written");
  transit.durable().Commit();
  os::FailurePoint("resolve.durable");
  UnderGraphLatch(session, [&] { ConcludeTransit(session, true); });
}

void PrepareTxn(Session& session, std::string_view name, std::string_view note,
                RequestId prepared_elsewhere,
                const std::function<void(const Durable&, TxnId)>& store_more) {
  const Transit transit(session, session.interrupted());
  const PreparedTxn copy = WithRoom(session, [&] {
    return UnderGraphLatch(session, [&] {
      const Txn& txn = ExpectPreparable(session, name);
      for (const Request& hold : table::RequestsOf(session, txn)) {
        if (!hold.mirror || hold.id <= prepared_elsewhere) continue;
        Fail(Cause::kInvalid, "transaction ", Quote(name), " took a lock while being prepared");
      }
      table::WriteBlob(session, txn.note, note);
      transit.Begin(txn);
      SetPhase(session, txn, Phase::kPreparing);
      os::FailurePoint("prepare.marking");
      return CopyPrepared(session, txn);
    });
  });
  os::FailurePoint("prepare.begun");
  StorePrepared(transit.durable(), copy);
  if (store_more) store_more(transit.durable(), copy.id);
  os::FailurePoint("prepare.written");
  transit.durable().Commit();
  os::FailurePoint("prepare.durable");
  UnderGraphLatch(session, [&] { ConcludeTransit(session, true); });
}

void AbandonTxn(Session& session, std::string_view name) {
  UnderGraphLatch(session, [&] {
    const Txn& txn = ExpectNamed(session, name);
    if (txn.phase < Phase::kPrepared) {
      Fail(Cause::kInvalid, "transaction ", Quote(name), " is not prepared; call lock_prepare() ",
           "first, or end it with lock_rollback()");
    }
    LetGo(session, txn);
  });
}

void ResolveTxn(Session& session, std::string_view name, Resolution resolution) {
  TxnId prepared = 0;
  try {
    UnderGraphLatch(session, [&] {
      const Txn& txn = ExpectNamed(session, name);
      if (!EndIfOpen(session, txn, resolution)) prepared = txn.id;
    });
  } catch (const Error& error) {
    if (error.cause() == Cause::kInvalid) ExplainIfResolved(session, name);
    throw;
  }
  if (prepared != 0) ResolvePrepared(session, prepared, name, resolution);
}

std::optional<Resolved> RecallResolution(Session& session, std::string_view name) {
  return FindResolved(Durable(session.space->database(), session.interrupted()), name);
}

void RepairTransit(Session& session) {
  if (Durable::IsOpenInThisThread()) return;
  if (session.file().IsAlive(session.header().transit_process)) return;
  try {
    const Transit concluded(session, BriefPatience());
  } catch (const Error&) {
    // Other locks must go on working. The transaction keeps its own, and resolving it gives the
    // error.
  }
}

}  // namespace lockgraph::space
