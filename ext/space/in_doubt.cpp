#include "space/in_doubt.h"

#include "os/failure_point.h"
#include "space/endings.h"
#include "space/reaper.h"
#include "space/sites.h"
#include "table/blob.h"
#include "table/queues.h"
#include "table/txns.h"

namespace lockgraph::space {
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

std::string DescribeRefusal(Session& session, const Request& hold, Mode asked) {
  const Resource& resource = session[hold.resource];
  return Concat(DescribeLock(session, resource.site, resource.name()), " was not granted in mode ",
                Word(asked), ", as its holder in mode ", Word(hold.mode()), ", ",
                DescribeDoubt(session, session[hold.txn]));
}

// Only the graph latch's holder removes a named transaction's holds, so these stay valid.
std::vector<const Request*> PreparedHoldsAgainst(Session& session, const LockSpec& lock) {
  const table::Key key(session.header(), lock.site.id, lock.name);
  std::vector<const Request*> found;
  table::Latched(session, key.partition.latch, [&] {
    const Resource* resource = FindResource(session, key);
    if (resource == nullptr) return;
    for (const Request& hold : Holders(session, *resource)) {
      if (Conflicts(lock.mode, hold.mode()) && IsPrepared(session[hold.txn])) {
        found.push_back(&hold);
      }
    }
  });
  return found;
}

// A permit is still to be had while one of its holders is not in doubt.
bool ShutsOut(Session& session, const Request& hold) {
  if (session[hold.txn].phase != Phase::kInDoubt) return false;
  if (!IsPermit(hold.mode())) return true;
  const Resource& resource = session[hold.resource];
  return table::Latched(session, PartitionOf(session.header(), resource).latch, [&] {
    std::size_t in_doubt = 0;
    for (const Request& each : Holders(session, resource)) {
      if (session[each.txn].phase != Phase::kInDoubt) return false;
      ++in_doubt;
    }
    return in_doubt >= PermitsOf(hold.mode());
  });
}

void RefuseQueued(Session& session, const Request& waiter, const Request& hold) {
  const Txn& txn = session[waiter.txn];
  const Resource& resource = session[waiter.resource];
  const auto remember = [&] {
    table::AppendEntry(session, txn.refusals,
                       DescribeRefusal(session, hold, waiter.mode()) + '\0' +
                           RefusalKey(resource.site, resource.name(), waiter.mode()));
  };
  // In a full table it stays queued, and waiting for it gives the same error.
  if (txn.kind == TxnKind::kNamed && table::IfRoom(session, remember)) {
    os::FailurePoint("doubt.refusing");
    DropRequest(session, waiter);
  } else if (txn.sleeper) {
    session.Ring(session[txn.sleeper]);
  }
}

}  // namespace

void SetPhase(table::Actor& actor, const Txn& txn, Phase phase) {
  actor.Add(actor.header().prepared_count,
            (phase != Phase::kOpen ? 1 : 0) - (IsPrepared(txn) ? 1 : 0));
  actor.Set(txn.phase, phase);
}

void RefuseIfPrepared(const Txn& txn, std::string_view what) {
  if (!IsPrepared(txn)) return;
  Fail(Cause::kInvalid, "transaction ", Quote(txn.name.view()), " is ",
       txn.phase == Phase::kPreparing ? "being " : "", "prepared, so it cannot ", what,
       "; only lock_commit() or lock_rollback() ends it");
}

void LetGo(Session& session, const Txn& txn) {
  if (txn.owner) table::SetOwner(session, txn, nullptr);
  session.Set(txn.ttl_ns, 0);
  if (txn.id != session.header().transit_txn) FallInDoubt(session, txn);
  session.Commit();
}

void FallInDoubt(Session& session, const Txn& txn) {
  SetPhase(session, txn, Phase::kInDoubt);
  DoChore(session, txn, table::Chore::kRefuseWaiters);
}

void RefuseWaiters(Session& session, const Txn& in_doubt) {
  for (const Request& hold : table::RequestsOf(session, in_doubt)) {
    if (!ShutsOut(session, hold)) continue;
    // Listed first, as dropping one can grant its neighbours, though none of these.
    std::vector<const Request*> refused;
    for (const Request& waiter : Waiters(session, session[hold.resource])) {
      if (Conflicts(waiter.mode(), hold.mode())) refused.push_back(&waiter);
    }
    for (const Request* waiter : refused) RefuseQueued(session, *waiter, hold);
  }
}

std::string DescribeDoubt(Session& session, const Txn& txn) {
  const std::string name = AsSqlText(txn.name.view());
  const std::string note = table::ReadBlob(session, txn.note);
  return Concat("transaction ", name, ", is in doubt ",
                note.empty() ? "with no note" : "with the note " + Quote(note),
                "; resolve it with lock_commit(", name, ") or lock_rollback(", name, ")");
}

std::optional<std::string> FindDoubt(Session& session, const LockSpec& lock, Reap reaps) {
  const auto reap = [&](const Request* hold) { return ReapIfGone(session, session[hold->txn]); };
  for (std::uint32_t reaped = 0; AnyPrepared(session); session.CountHop(reaped)) {
    const std::vector<const Request*> holds = PreparedHoldsAgainst(session, lock);
    for (const Request* hold : holds) {
      if (ShutsOut(session, *hold)) return DescribeRefusal(session, *hold, lock.mode);
      if (IsPermit(hold->mode())) break;
    }
    if (reaps == Reap::kNo || std::ranges::none_of(holds, reap)) break;
  }
  return std::nullopt;
}

void RaiseIfAnyWaitInDoubt(Session& session, TxnId waiter) {
  const Txn* txn = AnyPrepared(session) ? table::FindTxn(session, waiter) : nullptr;
  if (txn == nullptr) return;
  std::vector<std::tuple<std::string, SiteId, Mode>> wanted;
  for (const table::Wait& wait : table::WaitsOf(session, *txn)) {
    const Request& request = session[wait.request];
    const Resource& resource = session[request.resource];
    wanted.emplace_back(resource.name(), resource.site, request.mode());
  }
  for (const auto& [name, site, mode] : wanted) {
    const auto doubt = FindDoubt(session, {name, {site, SiteName(session, site)}, mode});
    if (doubt) Fail(Cause::kInDoubt, *doubt);
  }
}

void RaiseIfRefused(Session& session, const Txn& txn) {
  const table::JournalEntry* first = table::EntriesOf(session, txn.refusals).First();
  if (first == nullptr) return;
  const std::string refusal = table::ReadBlob(session, first->bytes);
  Fail(Cause::kInDoubt, refusal.substr(0, refusal.find('\0')), "; ", Quote(txn.name.view()),
       " must then ask again with lock_request(), or give up with lock_withdraw()");
}

std::int64_t ForgetRefusals(Session& session, const Txn& txn, SiteId site, std::string_view name,
                            std::optional<Mode> mode) {
  std::int64_t forgotten = 0;
  for (const table::JournalEntry& entry : table::EntriesOf(session, txn.refusals)) {
    const std::string refusal = table::ReadBlob(session, entry.bytes);
    const std::string_view key = std::string_view(refusal).substr(refusal.find('\0') + 1);
    if (!key.starts_with(RefusalKey(site, name, mode))) continue;
    table::RemoveEntry(session, txn.refusals, entry);
    ++forgotten;
  }
  return forgotten;
}

}  // namespace lockgraph::space
