#include "twophase/prepared.h"

#include "core/hash.h"
#include "hosts/txn_names.h"
#include "lock/asking.h"
#include "lock/endings.h"
#include "lock/graph_latch.h"
#include "lock/hooks.h"
#include "lock/sites.h"
#include "os/failure_point.h"
#include "table/blob.h"
#include "table/mirrors.h"
#include "table/txns.h"
#include "twophase/in_doubt.h"
#include "twophase/prepared_writes.h"

namespace lockgraph::twophase {
namespace {

using table::Phase;

// For callers that have other business than the durable file.
table::Interrupted BriefTimeout() {
  const std::int64_t deadline_ns = os::DeadlineAfter(os::kSecondNs / 4);
  return [deadline_ns] { return os::MonotonicNs() > deadline_ns; };
}

// Makes the side file agree with the durable file, which the mover has changed or not. A death in
// here leaves the change standing, and doing it again does no harm.
void ConcludePhaseChange(const GraphLatched& latched, bool changed) {
  const table::Header& header = latched.header();
  const Txn* txn = table::FindTxn(latched, header.phase_change_txn.load());
  if (txn != nullptr) {
    const bool orphan = !txn->owner && txn->lease.ttl_ns == 0;
    const bool stays_prepared = txn->two_phase.phase == Phase::kPreparing ? changed : !changed;
    if (txn->two_phase.phase == Phase::kOpen) {
      // The mover had not begun, or this has been done already.
    } else if (stays_prepared && orphan) {
      FallInDoubt(latched, *txn);
    } else if (stays_prepared) {
      SetPhase(latched, *txn, Phase::kPrepared);
    } else if (orphan || txn->two_phase.phase != Phase::kPreparing) {
      RunCleanup(latched, *txn, table::Cleanup::kEnd);
    } else {
      SetPhase(latched, *txn, Phase::kOpen);
      latched.Commit();
      // It may have been spared a wound meanwhile.
      lock::hooks::OnGraphChanged(latched);
    }
  }
  latched.Commit();
  os::FailurePoint("phase_change.concluded");
  header.phase_change_txn = 0;
}

// The durable file, for moving one transaction into it or out of it.
class PhaseChange {
 public:
  // First concludes any change that was cut short.
  PhaseChange(Session& session, const table::Interrupted& interrupted)
      : header_(session.header()), durable_(session.space->database(), interrupted) {
    if (const TxnId id = header_.phase_change_txn; id != 0) {
      const bool stored = IsStored(durable_, id);
      const bool resolved = IsResolved(durable_, id);
      os::FailurePoint("phase_change.read");
      UnderGraphLatch(session, [&](const GraphLatched& latched) {
        const Txn* txn = table::FindTxn(latched, id);
        const bool preparing = txn != nullptr && txn->two_phase.phase == Phase::kPreparing;
        ConcludePhaseChange(latched, preparing ? stored : txn != nullptr && resolved);
      });
    }
    header_.phase_change_process = session.file().process();
  }
  // After an error only the file can tell whether its commit took effect.
  ~PhaseChange() {
    header_.phase_change_process =
        header_.phase_change_txn != 0 ? table::kAbandonedSlot : table::kFreeSlot;
  }
  PhaseChange(const PhaseChange&) = delete;
  PhaseChange& operator=(const PhaseChange&) = delete;

  [[nodiscard]] const durable::Durable& durable() const { return durable_; }
  static void Begin(const GraphLatched& latched, const Txn& txn) {
    latched.header().phase_change_txn = txn.id;
  }

 private:
  const table::Header& header_;
  durable::Durable durable_;
};

// Ends it where it is not prepared, and otherwise returns false.
bool EndIfOpen(const GraphLatched& latched, const Txn& txn, Resolution resolution) {
  if (txn.two_phase.phase != Phase::kOpen) return false;
  if (resolution == Resolution::kCommit) RaiseIfAborted(latched, txn);
  RunCleanup(latched, txn, table::Cleanup::kEnd);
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
    earlier = FindResolved(durable::Durable(session.space->database(), BriefTimeout()), name);
  } catch (const Error&) {
    // The caller's own error is still true.
    return;
  }
  if (earlier) FailResolved(name, earlier->resolution);
}

}  // namespace

const Txn& ExpectPreparable(const GraphLatched& latched, std::string_view name) {
  const Txn& txn = hosts::ExpectNamed(latched, name);
  RefuseIfPrepared(txn, "be prepared again");
  RaiseIfAborted(latched, txn);
  RaiseIfRefused(latched, txn);
  if (const table::Wait* wait = table::WaitsOf(latched, txn).First()) {
    const Resource& resource = latched[latched[wait->request].resource];
    Fail(Cause::kInvalid, "transaction ", Quote(name), " cannot be prepared while it waits for ",
         DescribeLock(latched, resource.site, resource.name()),
         "; first call lock_wait() or lock_withdraw()");
  }
  for (const Request& hold : table::RequestsOf(latched, txn)) {
    const SiteId site = latched[hold.resource].site;
    CheckUp(latched, {site, SiteName(latched, site)});
  }
  return txn;
}

std::uint64_t FailoverDigest(const GraphLatched& latched, const Txn& txn) {
  std::uint64_t digest = 0;
  for (const Request& request : table::RequestsOf(latched, txn)) {
    if (!table::FailsOver(latched, latched[request.resource].site)) continue;
    digest = HashBytes(digest, Concat(request.id)) | 1U;
  }
  return digest;
}

void ResolvePrepared(Session& session, TxnId id, std::string_view name, Resolution resolution,
                     bool dealt_with_rows) {
  const PhaseChange change(session, session.interrupted());
  DropWrites(change.durable(), id, name, resolution, dealt_with_rows);
  const std::optional<Resolved> earlier = FindResolved(change.durable(), name);
  const bool ended = UnderGraphLatch(session, [&](const GraphLatched& latched) {
    const Txn* txn = table::FindTxn(latched, id);
    if (txn == nullptr && earlier && earlier->txn == id) FailResolved(name, earlier->resolution);
    if (txn == nullptr) Fail(Cause::kInvalid, "transaction ", Quote(name), " has just ended");
    // A prepare that was under way may have failed.
    if (EndIfOpen(latched, *txn, resolution)) return true;
    PhaseChange::Begin(latched, *txn);
    return false;
  });
  if (ended) return;
  os::FailurePoint("resolve.begun");
  StoreResolution(change.durable(), id, name, resolution);
  os::FailurePoint("resolve.written");
  change.durable().Commit();
  os::FailurePoint("resolve.durable");
  UnderGraphLatch(session,
                  [&](const GraphLatched& latched) { ConcludePhaseChange(latched, true); });
}

void PrepareTxn(Session& session, std::string_view name, std::string_view note,
                RequestId prepared_elsewhere,
                const std::function<void(const durable::Durable&, TxnId)>& store_more) {
  const PhaseChange change(session, session.interrupted());
  const PreparedTxn copy = WithRoom(session, [&] {
    return UnderGraphLatch(session, [&](const GraphLatched& latched) {
      const Txn& txn = ExpectPreparable(latched, name);
      const std::uint64_t digest = txn.remote.host == kThisHost ? FailoverDigest(latched, txn) : 0;
      bool has_more = digest != 0 && digest != txn.remote.recorded_digest;
      for (const Request& hold : table::RequestsOf(session, txn)) {
        has_more |=
            hold.mirror && session[hold.mirror].host != kThisHost && hold.id > prepared_elsewhere;
      }
      if (has_more) {
        Fail(Cause::kInvalid, "transaction ", Quote(name), " took a lock while being prepared");
      }
      table::WriteBlob(latched, txn.two_phase.note, note);
      PhaseChange::Begin(latched, txn);
      SetPhase(latched, txn, Phase::kPreparing);
      os::FailurePoint("prepare.marking");
      return CopyPrepared(latched, txn);
    });
  });
  os::FailurePoint("prepare.begun");
  StorePrepared(change.durable(), copy);
  if (store_more) store_more(change.durable(), copy.id);
  os::FailurePoint("prepare.written");
  change.durable().Commit();
  os::FailurePoint("prepare.durable");
  UnderGraphLatch(session,
                  [&](const GraphLatched& latched) { ConcludePhaseChange(latched, true); });
}

void AbandonTxn(Session& session, std::string_view name) {
  UnderGraphLatch(session, [&](const GraphLatched& latched) {
    const Txn& txn = hosts::ExpectNamed(latched, name);
    if (txn.two_phase.phase < Phase::kPrepared) {
      Fail(Cause::kInvalid, "transaction ", Quote(name), " is not prepared; call lock_prepare() ",
           "first, or end it with lock_rollback()");
    }
    LetGo(latched, txn);
  });
}

void ResolveTxn(Session& session, std::string_view name, Resolution resolution) {
  TxnId prepared = 0;
  try {
    UnderGraphLatch(session, [&](const GraphLatched& latched) {
      const Txn& txn = hosts::ExpectNamed(latched, name);
      if (!EndIfOpen(latched, txn, resolution)) prepared = txn.id;
    });
  } catch (const Error& error) {
    if (error.cause() == Cause::kInvalid) ExplainIfResolved(session, name);
    throw;
  }
  if (prepared != 0) ResolvePrepared(session, prepared, name, resolution);
}

void RepairPhaseChange(Session& session) {
  if (durable::Durable::IsOpenInThisThread()) return;
  if (session.file().IsAlive(session.header().phase_change_process)) return;
  try {
    const PhaseChange concluded(session, BriefTimeout());
  } catch (const Error&) {
    // Other locks must go on working. The transaction keeps its own, and resolving it gives the
    // error.
  }
}

}  // namespace lockgraph::twophase
