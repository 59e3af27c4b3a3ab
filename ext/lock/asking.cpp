#include "lock/asking.h"

#include "lock/graph_latch.h"
#include "lock/reaper.h"
#include "lock/sites.h"
#include "table/blob.h"
#include "table/requests.h"
#include "table/txns.h"

namespace lockgraph::lock {
namespace {

constexpr std::size_t kOthersInMessage = 3;

template <typename Requests>
std::string ListOthers(const GraphLatched& latched, const Txn& txn, const Requests& requests) {
  std::string listed;
  std::size_t count = 0;
  for (const Request& request : requests) {
    const Txn& other = latched[request.txn];
    if (&other == &txn || ++count > kOthersInMessage) continue;
    listed += Concat(count > 1 ? ", " : "", Printable(hooks::NameInErrors(latched, other)), " (",
                     Word(request.mode()));
    if (const Slot* owner = latched.Find(other.owner)) {
      listed += Concat(", pid ", owner->pid);
      if (owner->label.size != 0) listed += Concat(", ", Quote(owner->label.view()));
    }
    listed += ")";
  }
  if (count > kOthersInMessage) listed += Concat(" and ", count - kOthersInMessage, " more");
  return listed;
}

[[noreturn]] void FailMismatch(const GraphLatched& latched, const LockSpec& lock,
                               const table::Key& key) {
  const auto kind = [](Mode mode) {
    return IsPermit(mode) ? Concat("a semaphore with permits = ", PermitsOf(mode)) : "a plain lock";
  };
  const std::string in_use = table::Latched(latched, key.partition.latch, [&] {
    const Resource* resource = FindResource(latched, key);
    return resource != nullptr ? kind(ModeInUse(latched, *resource)) : "something else";
  });
  Fail(Cause::kInvalid, DescribeLock(latched, lock.site.id, lock.name), " is in use as ", in_use,
       ", and was asked for as ", kind(lock.mode), "; all who use a name at once must agree");
}

}  // namespace

void ReapInTheWay(const GraphLatched& latched, const Txn& txn, const LockSpec& lock) {
  const table::Key key(latched.header(), lock.site.id, lock.name);
  const TxnId asker = txn.id;
  for (std::uint32_t hops = 0;; latched.CountHop(hops)) {
    const Txn* blocker = table::Latched(latched, key.partition.latch, [&]() -> const Txn* {
      const Resource* resource = FindResource(latched, key);
      if (resource == nullptr) return nullptr;
      const Request* first = FirstBlocker(latched, *resource, txn, lock.mode, nullptr);
      return first != nullptr ? &latched[first->txn] : nullptr;
    });
    const bool reaped = (blocker != nullptr && ReapIfGone(latched, *blocker)) ||
                        (IsPermit(lock.mode) && ReapAtSemaphore(latched, key, SIZE_MAX));
    if (!reaped) return;
    if (table::FindTxn(latched, asker) == nullptr) return;
  }
}

Asked AskAndCheck(const GraphLatched& latched, const Txn& txn, const LockSpec& lock,
                  table::Reach reach, RequestId* queued) {
  CheckUp(latched, lock.site);
  if (!IsServedHere(latched, lock.site.id)) {
    const Asked asked = hooks::Forward(latched, txn, lock, reach);
    if (queued != nullptr && asked.outcome == table::Outcome::kQueued) *queued = asked.id;
    return asked;
  }
  const table::Key key(latched.header(), lock.site.id, lock.name);
  const auto ask = [&] {
    return table::WithTxnLatch(latched, txn, [&] {
      return table::Latched(latched, key.partition.latch, [&] {
        // Again, as only this latch keeps a failover site's tokens below their ceiling.
        CheckUp(latched, lock.site);
        return Ask(latched, txn, key, lock.mode, lock.scope, reach);
      });
    });
  };
  table::Answer answer = ask();
  // A connection that may wait has not yet looked for the dead.
  if (answer.outcome == table::Outcome::kMismatch && &txn == &latched.own()) {
    ReapInTheWay(latched, txn, lock);
    answer = ask();
  }
  if (answer.outcome == table::Outcome::kMismatch) FailMismatch(latched, lock, key);
  if (answer.request == nullptr) return {answer.outcome};
  const Asked asked = {answer.outcome, answer.request->id, answer.request->token};
  const bool waits = answer.outcome == table::Outcome::kQueued;
  if (!waits && !answer.went_ahead) return asked;
  // A grant is taken back as well where the check fails, as the caller gets no token for it.
  if (queued != nullptr) *queued = asked.id;
  hooks::OnNewEdges(latched, answer);
  if (queued != nullptr && !waits) *queued = 0;
  return asked;
}

std::string DescribeOthers(const GraphLatched& latched, const Txn& txn, const table::Key& key) {
  return table::Latched(latched, key.partition.latch, [&]() -> std::string {
    const Resource* resource = FindResource(latched, key);
    if (resource == nullptr) return "nobody holds it";
    const std::string holders = ListOthers(latched, txn, Holders(latched, *resource));
    const std::string waiters = ListOthers(latched, txn, Waiters(latched, *resource));
    return Concat(holders.empty() ? "nobody else holds it" : "it is held by ", holders,
                  waiters.empty() ? "" : ", and awaited by ", waiters);
  });
}

bool Reclaim(Session& session) {
  const table::Header& header = session.header();
  const bool reaped = ReapAll(session);
  return UnderGraphLatch(session, [&](const GraphLatched& /*latched*/) {
    const auto pages_used = [&] {
      return table::Latched(session, header.pages_latch, [&] { return header.pages_used; });
    };
    const std::uint32_t before = pages_used();
    TrimArena(session, header.arena);
    for (const table::Partition& partition : header.partitions) {
      table::Latched(session, partition.latch, [&] {
        if (partition.spare) DeleteSpare(session, partition);
        TrimArena(session, partition.arena);
      });
    }
    return reaped || pages_used() < before;
  });
}

}  // namespace lockgraph::lock
