#include "space/asking.h"

#include "space/detection.h"
#include "space/hosts.h"
#include "space/reaper.h"
#include "space/remote.h"
#include "space/sites.h"
#include "table/blob.h"
#include "table/requests.h"
#include "table/txns.h"

namespace lockgraph::space {
namespace {

constexpr std::size_t kOthersInMessage = 3;

template <typename Requests>
std::string ListOthers(Session& session, const Txn& txn, const Requests& requests) {
  std::string listed;
  std::size_t count = 0;
  for (const Request& request : requests) {
    const Txn& other = session[request.txn];
    if (&other == &txn || ++count > kOthersInMessage) continue;
    listed +=
        Concat(count > 1 ? ", " : "",
               Printable(IsAgent(session) ? QualifiedName(session, other) : other.name.view()),
               " (", Word(request.mode()));
    if (const Slot* owner = session.Find(other.owner)) {
      listed += Concat(", pid ", owner->pid);
      if (owner->label.size != 0) listed += Concat(", ", Quote(owner->label.view()));
    }
    listed += ")";
  }
  if (count > kOthersInMessage) listed += Concat(" and ", count - kOthersInMessage, " more");
  return listed;
}

[[noreturn]] void FailMismatch(Session& session, const LockSpec& lock, const table::Key& key) {
  const auto kind = [](Mode mode) {
    return IsPermit(mode) ? Concat("a semaphore with permits = ", PermitsOf(mode)) : "a plain lock";
  };
  const std::string in_use = table::Latched(session, key.partition.latch, [&] {
    const Resource* resource = FindResource(session, key);
    return resource != nullptr ? kind(ModeInUse(session, *resource)) : "something else";
  });
  Fail(Cause::kInvalid, DescribeLock(session, lock.site.id, lock.name), " is in use as ", in_use,
       ", and was asked for as ", kind(lock.mode), "; all who use a name at once must agree");
}

}  // namespace

void ReapInTheWay(Session& session, const Txn& txn, const LockSpec& lock) {
  const table::Key key(session.header(), lock.site.id, lock.name);
  const TxnId asker = txn.id;
  for (std::uint32_t hops = 0;; session.CountHop(hops)) {
    const Txn* blocker = table::Latched(session, key.partition.latch, [&]() -> const Txn* {
      const Resource* resource = FindResource(session, key);
      if (resource == nullptr) return nullptr;
      const Request* first = FirstBlocker(session, *resource, txn, lock.mode, nullptr);
      return first != nullptr ? &session[first->txn] : nullptr;
    });
    const bool reaped = (blocker != nullptr && ReapIfGone(session, *blocker)) ||
                        (IsPermit(lock.mode) && ReapAtSemaphore(session, key, SIZE_MAX));
    if (!reaped) return;
    if (table::FindTxn(session, asker) == nullptr) return;
  }
}

Asked AskAndCheck(Session& session, const Txn& txn, const LockSpec& lock, table::Reach reach,
                  RequestId* queued) {
  CheckUp(session, lock.site);
  if (IsRemote(session, lock.site.id)) {
    const Asked asked = AskElsewhere(session, txn, lock, reach);
    if (queued != nullptr && asked.outcome == table::Outcome::kQueued) *queued = asked.id;
    return asked;
  }
  const table::Key key(session.header(), lock.site.id, lock.name);
  const auto ask = [&] {
    return table::WithTxnLatch(session, txn, [&] {
      return table::Latched(session, key.partition.latch,
                            [&] { return Ask(session, txn, key, lock.mode, lock.scope, reach); });
    });
  };
  table::Answer answer = ask();
  // A connection that may wait has not yet looked for the dead.
  if (answer.outcome == table::Outcome::kMismatch && &txn == &session.own()) {
    ReapInTheWay(session, txn, lock);
    answer = ask();
  }
  if (answer.outcome == table::Outcome::kMismatch) FailMismatch(session, lock, key);
  if (answer.request == nullptr) return {answer.outcome};
  const Asked asked = {answer.outcome, answer.request->id, answer.request->token};
  const bool waits = answer.outcome == table::Outcome::kQueued;
  if (!waits && !answer.went_ahead) return asked;
  // A grant is taken back as well where the check fails, as the caller gets no token for it.
  if (queued != nullptr) *queued = asked.id;
  CheckNewEdges(session, answer);
  if (queued != nullptr && !waits) *queued = 0;
  return asked;
}

std::string DescribeOthers(Session& session, const Txn& txn, const table::Key& key) {
  return table::Latched(session, key.partition.latch, [&]() -> std::string {
    const Resource* resource = FindResource(session, key);
    if (resource == nullptr) return "nobody holds it";
    const std::string holders = ListOthers(session, txn, Holders(session, *resource));
    const std::string waiters = ListOthers(session, txn, Waiters(session, *resource));
    return Concat(holders.empty() ? "nobody else holds it" : "it is held by ", holders,
                  waiters.empty() ? "" : ", and awaited by ", waiters);
  });
}

bool Reclaim(Session& session) {
  const table::Header& header = session.header();
  const bool reaped = ReapAll(session);
  return UnderGraphLatch(session, [&] {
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

}  // namespace lockgraph::space
