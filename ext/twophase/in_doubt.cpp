#include "twophase/in_doubt.h"

#include "lock/endings.h"
#include "lock/reaper.h"
#include "lock/sites.h"
#include "os/failure_point.h"
#include "table/blob.h"
#include "table/queues.h"
#include "table/txns.h"

namespace lockgraph::twophase {
namespace {

using table::Phase;

// A refusal is its error's text, a NUL, and this key. Such texts are printable.
std::string RefusalKey(SiteId site, std::string_view name, std::optional<Mode> mode) {
  return Concat(site, " ", name.size(), " ", name, mode ? Concat(Index(*mode)) : "");
}

// Whole, unlike Quote(), so that the call can be pasted.
std::string AsSqlText(std::string_view name) {
  std::string literal = "'";
  for (const char letter : Printable(name)) literal.append(letter == '\'' ? 2 : 1, letter);
  return literal + "'";
}

std::string DescribeRefusal(const GraphLatched& latched, const Request& hold, Mode asked) {
  const Resource& resource = latched[hold.resource];
  return Concat(DescribeLock(latched, resource.site, resource.name()), " was not granted in mode ",
                Word(asked), ", as its holder in mode ", Word(hold.mode()), ", ",
                DescribeDoubt(latched, latched[hold.txn]));
}

// Only the graph latch's holder removes a named transaction's holds, so these stay valid.
std::vector<const Request*> PreparedHoldsAgainst(const GraphLatched& latched,
                                                 const LockSpec& lock) {
  const table::Key key(latched.header(), lock.site.id, lock.name);
  std::vector<const Request*> found;
  table::Latched(latched, key.partition.latch, [&] {
    const Resource* resource = FindResource(latched, key);
    if (resource == nullptr) return;
    for (const Request& hold : Holders(latched, *resource)) {
      if (Conflicts(lock.mode, hold.mode()) && IsPrepared(latched[hold.txn])) {
        found.push_back(&hold);
      }
    }
  });
  return found;
}

// A permit is still to be had while one of its holders is not in doubt.
bool ShutsOut(const GraphLatched& latched, const Request& hold) {
  if (latched[hold.txn].two_phase.phase != Phase::kInDoubt) return false;
  if (!IsPermit(hold.mode())) return true;
  const Resource& resource = latched[hold.resource];
  return table::Latched(latched, PartitionOf(latched.header(), resource).latch, [&] {
    std::size_t in_doubt = 0;
    for (const Request& each : Holders(latched, resource)) {
      if (latched[each.txn].two_phase.phase != Phase::kInDoubt) return false;
      ++in_doubt;
    }
    return in_doubt >= PermitsOf(hold.mode());
  });
}

void RefuseQueued(const GraphLatched& latched, const Request& waiter, const Request& hold) {
  const Txn& txn = latched[waiter.txn];
  const Resource& resource = latched[waiter.resource];
  const auto remember = [&] {
    table::AppendEntry(latched, txn.two_phase.refusals,
                       DescribeRefusal(latched, hold, waiter.mode()) + '\0' +
                           RefusalKey(resource.site, resource.name(), waiter.mode()));
  };
  // In a full table it stays queued, and waiting for it gives the same error.
  if (txn.kind == TxnKind::kNamed && table::IfRoom(latched, remember)) {
    os::FailurePoint("doubt.refusing");
    DropRequest(latched, waiter);
  } else if (txn.sleeper) {
    latched.Wake(latched[txn.sleeper]);
  }
}

}  // namespace

void SetPhase(const table::GraphGuard& latched, const Txn& txn, Phase phase) {
  latched.Add(latched.header().prepared_count,
              (phase != Phase::kOpen ? 1 : 0) - (IsPrepared(txn) ? 1 : 0));
  latched.Set(txn.two_phase.phase, phase);
}

void RefuseIfPrepared(const Txn& txn, std::string_view what) {
  if (!IsPrepared(txn)) return;
  Fail(Cause::kInvalid, "transaction ", Quote(txn.name.view()), " is ",
       txn.two_phase.phase == Phase::kPreparing ? "being " : "", "prepared, so it cannot ", what,
       "; only lock_commit() or lock_rollback() ends it");
}

void LetGo(const GraphLatched& latched, const Txn& txn) {
  if (txn.owner) table::SetOwner(latched, txn, nullptr);
  latched.Set(txn.lease.ttl_ns, 0);
  if (txn.id != latched.header().phase_change_txn) FallInDoubt(latched, txn);
  latched.Commit();
}

void FallInDoubt(const GraphLatched& latched, const Txn& txn) {
  SetPhase(latched, txn, Phase::kInDoubt);
  RunCleanup(latched, txn, table::Cleanup::kRefuseWaiters);
}

void RefuseWaiters(const GraphLatched& latched, const Txn& in_doubt) {
  for (const Request& hold : table::RequestsOf(latched, in_doubt)) {
    if (!ShutsOut(latched, hold)) continue;
    // Listed first, as dropping one can grant its neighbours, though none of these.
    std::vector<const Request*> refused;
    for (const Request& waiter : Waiters(latched, latched[hold.resource])) {
      if (Conflicts(waiter.mode(), hold.mode())) refused.push_back(&waiter);
    }
    for (const Request* waiter : refused) RefuseQueued(latched, *waiter, hold);
  }
}

std::string DescribeDoubt(const GraphLatched& latched, const Txn& txn) {
  const std::string name = AsSqlText(txn.name.view());
  const std::string note = table::ReadBlob(latched, txn.two_phase.note);
  return Concat("transaction ", name, ", is in doubt ",
                note.empty() ? "with no note" : "with the note " + Quote(note),
                "; resolve it with lock_commit(", name, ") or lock_rollback(", name, ")");
}

std::optional<std::string> FindDoubt(const GraphLatched& latched, const LockSpec& lock,
                                     Reap reaps) {
  const auto reap = [&](const Request* hold) { return ReapIfGone(latched, latched[hold->txn]); };
  for (std::uint32_t reaped = 0; AnyPrepared(latched); latched.CountHop(reaped)) {
    const std::vector<const Request*> holds = PreparedHoldsAgainst(latched, lock);
    for (const Request* hold : holds) {
      if (ShutsOut(latched, *hold)) return DescribeRefusal(latched, *hold, lock.mode);
      if (IsPermit(hold->mode())) break;
    }
    if (reaps == Reap::kNo || std::ranges::none_of(holds, reap)) break;
  }
  return std::nullopt;
}

void RaiseIfAnyWaitInDoubt(const GraphLatched& latched, TxnId waiter) {
  const Txn* txn = AnyPrepared(latched) ? table::FindTxn(latched, waiter) : nullptr;
  if (txn == nullptr) return;
  std::vector<std::tuple<std::string, SiteId, Mode>> wanted;
  for (const table::Wait& wait : table::WaitsOf(latched, *txn)) {
    const Request& request = latched[wait.request];
    const Resource& resource = latched[request.resource];
    wanted.emplace_back(resource.name(), resource.site, request.mode());
  }
  for (const auto& [name, site, mode] : wanted) {
    const auto doubt = FindDoubt(latched, {name, {site, SiteName(latched, site)}, mode});
    if (doubt) Fail(Cause::kInDoubt, *doubt);
  }
}

void RaiseIfRefused(const GraphLatched& latched, const Txn& txn) {
  const table::JournalEntry* first = table::EntriesOf(latched, txn.two_phase.refusals).First();
  if (first == nullptr) return;
  const std::string refusal = table::ReadBlob(latched, first->bytes);
  Fail(Cause::kInDoubt, refusal.substr(0, refusal.find('\0')), "; ", Quote(txn.name.view()),
       " must then ask again with lock_request(), or give up with lock_withdraw()");
}

std::int64_t ForgetRefusals(const GraphLatched& latched, const Txn& txn, SiteId site,
                            std::string_view name, std::optional<Mode> mode) {
  std::int64_t forgotten = 0;
  for (const table::JournalEntry& entry : table::EntriesOf(latched, txn.two_phase.refusals)) {
    const std::string refusal = table::ReadBlob(latched, entry.bytes);
    const std::string_view key = std::string_view(refusal).substr(refusal.find('\0') + 1);
    if (!key.starts_with(RefusalKey(site, name, mode))) continue;
    table::RemoveEntry(latched, txn.two_phase.refusals, entry);
    ++forgotten;
  }
  return forgotten;
}

}  // namespace lockgraph::twophase
