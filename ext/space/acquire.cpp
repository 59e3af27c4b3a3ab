#include "space/acquire.h"

#include "os/failure_point.h"
#include "os/futex.h"
#include "space/asking.h"
#include "space/endings.h"
#include "space/in_doubt.h"
#include "space/reaper.h"
#include "space/remote.h"
#include "space/sites.h"
#include "space/sleeper.h"
#include "space/turns.h"
#include "table/blob.h"
#include "table/requests.h"
#include "table/txns.h"

namespace lockgraph::space {
namespace {

using table::Outcome;

constexpr std::size_t kHoldsInMessage = 5;
constexpr std::int64_t kShortestPauseNs = 100 * os::kMicrosecondNs;
constexpr std::int64_t kLongestPauseNs = 2 * os::kMillisecondNs;

std::string DescribeKeptHolds(Session& session) {
  const Txn& own = session.own();
  std::string listed;
  std::size_t count = 0;
  for (const Request& hold : table::RequestsOf(session, own)) {
    if (hold.scope != Scope::kConnection || ++count > kHoldsInMessage) continue;
    const Resource& resource = session[hold.resource];
    listed += Concat(count > 1 ? ", " : "", DescribeLock(session, resource.site, resource.name()));
  }
  if (count == 0) return "";
  if (count > kHoldsInMessage) listed += Concat(" and ", count - kHoldsInMessage, " more");
  return Concat("; it still holds ", listed, ", so call lock_release_all() before trying again");
}

// Moves any abort that the connection has not been told of to `told_abort`, and says whether there
// was one.
bool TakeAbort(Session& session) {
  const Txn& own = session.own();
  const Cause cause = own.abort_cause;
  if (cause == Cause::kNone) return false;
  // A kill that came during a commit has left the holds.
  if (cause == Cause::kKilled) DoChore(session, own, table::Chore::kDropAll);
  DropHolds(session, own, Scope::kTransaction);
  // In this order, so that the abort is in one place or both wherever an allocation fails.
  session.told_abort = Error(cause, DescribeAbort(session, own) + DescribeKeptHolds(session));
  own.told_cause = cause;
  ClearAbort(session);

  const std::int64_t now_ns = os::MonotonicNs();
  const bool again = now_ns < session.paused_until_ns + kLongestPauseNs / 2;
  session.pause_ns =
      again ? std::clamp(2 * session.pause_ns, kShortestPauseNs, kLongestPauseNs) : 0;
  session.paused_until_ns = now_ns + session.pause_ns;
  return true;
}

// Victims that retry at once abort each other again and again. Fewer at a time get more done.
void PauseBeforeRetry(Session& session, std::int64_t timeout_ns) {
  if (session.pause_ns == 0 || timeout_ns <= kLongestPauseNs) return;
  const bool starts_again = table::Latched(session, session.slot().latch, [&] {
    return session.own().retrying && session.own().request_count == 0;
  });
  const std::int64_t left_ns = session.paused_until_ns - os::MonotonicNs();
  if (starts_again && left_ns > 0) os::Sleep(left_ns);
}

// One call that could not be granted without the graph latch.
class ContendedAcquire {
 public:
  ContendedAcquire(Session& session, const LockSpec& lock, std::int64_t timeout_ns,
                   OnTimeout on_timeout)
      : session_(session),
        lock_(lock),
        key_(session.header(), lock.site.id, lock.name),
        timeout_ns_(timeout_ns),
        on_timeout_(on_timeout),
        sleeper_(session, timeout_ns) {}

  // An error can leave the request out of reach, behind a stopped process's latch.
  ~ContendedAcquire() {
    if (queued_ == 0) return;
    session_.slot().parked_until_ns = 0;
    session_.slot().given_up = queued_;
  }
  ContendedAcquire(const ContendedAcquire&) = delete;
  ContendedAcquire& operator=(const ContendedAcquire&) = delete;

  Token Run() {
    PauseBeforeRetry(session_, timeout_ns_);
    do {
      AskAndWait();
    } while (MustAskAgain());
    if (token_ == 0 && (stop_ == Cause::kInterrupted || on_timeout_ == OnTimeout::kRaise)) {
      Fail(stop_, DescribeLock(session_, lock_.site.id, lock_.name), " was not granted in mode ",
           Word(lock_.mode), DescribeLimit(), "; ", in_the_way_);
    }
    return token_;
  }

 private:
  void AskAndWait() {
    while (!UnderGraphLatch(session_, [&] { return AskOnce(); })) {
      ReserveTokens(session_, key_.partition);
    }
    if (queued_ != 0 && IsRemote(session_, lock_.site.id)) {
      AwaitAnswer(session_, session_.own().id, queued_, timeout_ns_);
    }
    if (queued_ != 0) Wait();
  }

  // Others remove the request of a waiter that seems to be stopped, and a turn that it is slow to
  // take up. It may have time left all the same.
  bool MustAskAgain() {
    if (token_ > 0 && IsTurn() && waited_ && !Unpark(session_, lock_.name)) token_ = 0;
    if (token_ != 0 || stop_ != Cause::kNone) return false;
    TakeBackGivenUp(session_);
    const Cause stop = sleeper_.ReasonToStop();
    if (stop != Cause::kNone) {
      UnderGraphLatch(session_, [&] {
        GiveUp(stop);
        if (stop == Cause::kTimeout) session_.Count(Stat::kTimeouts);
      });
      return false;
    }
    // The one that removed it may count time from another start, as in a container.
    removed_early_ |= os::MonotonicNs() < published_ns_;
    asks_again_ = true;
    waited_ = false;
    return true;
  }

  // By its name, as the Python back ends ask for the turn with the ordinary functions.
  [[nodiscard]] bool IsTurn() const { return IsFileLockName(lock_.name); }

  [[nodiscard]] table::Reach Reach() const {
    if (timeout_ns_ == 0) return table::Reach::kGrantOnly;
    return lock_.goes_first || (asks_again_ && IsTurn()) ? table::Reach::kQueueFirst
                                                         : table::Reach::kQueue;
  }

  // A waiter for a turn renews its deadline on each tick, so a stopped one is soon passed over.
  void PublishDeadline(const Request& request) {
    std::int64_t deadline_ns = sleeper_.deadline_ns();
    if (IsTurn()) deadline_ns = std::min(deadline_ns, os::DeadlineAfter(kLongestSilenceNs));
    const bool has_none = deadline_ns == os::kForeverNs || timeout_ns_ == 0 || removed_early_;
    published_ns_ = has_none ? 0 : deadline_ns;
    session_[request.wait].deadline_ns = published_ns_;
  }

  // Returns false where tokens must be reserved first.
  bool AskOnce() {
    const Txn& own = session_.own();
    if (own.abort_cause == Cause::kWounded && own.request_count == 0) {
      // It gave up everything by itself, which is all that the wound was for.
      ClearAbort(session_);
      session_.Set(own.retrying, false);
    }
    if (TakeAbort(session_)) {
      token_ = kAbortedToken;
      return true;
    }
    if (const auto doubt = FindDoubt(session_, lock_)) Fail(Cause::kInDoubt, *doubt);
    if (timeout_ns_ == 0) ReapInTheWay(session_, own, lock_);
    const Asked asked = AskAndCheck(session_, own, lock_, Reach(), &queued_);
    token_ = asked.token;
    waited_ = asked.outcome == Outcome::kQueued;
    if (asked.outcome == Outcome::kBlocked) GiveUp(Cause::kTimeout);
    if (asked.outcome == Outcome::kQueued) Look();
    return asked.outcome != Outcome::kNeedsTokens;
  }

  // Sees where the queued request stands, and returns it while it waits.
  const Request* Look() {
    const Request* last = table::RequestsOf(session_, session_.own()).Last();
    const bool stands = last != nullptr && last->id == queued_;
    if (stands && last->wait && session_.slot().given_up != queued_) {
      at_front_ = session_[last->resource].waiters.first == session_.RefOf(*last);
      PublishDeadline(*last);
      sleeper_.Listen();
      return last;
    }
    queued_ = 0;
    if (stands && !last->wait) {
      token_ = last->token;
    } else if (TakeAbort(session_)) {
      token_ = kAbortedToken;
    } else if (published_ns_ == 0 && !IsTurn()) {
      session_.file().FailDamaged();
    }
    return nullptr;
  }

  void GiveUp(Cause cause) {
    stop_ = cause;
    if (cause == Cause::kInterrupted || on_timeout_ == OnTimeout::kRaise) {
      in_the_way_ = DescribeOthers(session_, session_.own(), key_);
    }
  }

  bool TakeGrant() {
    const Slot& slot = session_.slot();
    if (slot.granted.load(std::memory_order_acquire) != queued_) return false;
    token_ = slot.granted_token.load(std::memory_order_relaxed);
    queued_ = 0;
    return true;
  }

  void Wait() {
    os::FailurePoint("wait.begun");
    if (sleeper_.Linger(at_front_) && TakeGrant()) return;
    const std::int64_t front_tick_ns = IsTurn() ? kTurnTickNs : kFrontTickNs;
    const std::int64_t back_tick_ns = IsTurn() ? kTurnBackTickNs : kBackTickNs;
    for (;;) {
      const Cause stop = sleeper_.ReasonToStop();
      UnderGraphLatch(session_, [&] { Tend(stop); });
      if (queued_ == 0) return;
      sleeper_.Nap(at_front_ ? front_tick_ns : back_tick_ns);
      if (TakeGrant()) return;
    }
  }

  void Tend(Cause stop) {
    if (session_.own().mirror_count != 0) ExpireTrust(session_);
    ReapBlockers(session_, session_.own().id, queued_);
    const std::optional<std::string> doubt = FindDoubt(session_, lock_);
    const Request* waiting = Look();
    if (waiting == nullptr) return;
    const table::Mirror* mirror = session_.Find(waiting->mirror);
    const Cause refusal = mirror != nullptr ? mirror->refusal : Cause::kNone;
    if (stop == Cause::kNone && !doubt && refusal == Cause::kNone) return;
    GiveUp(stop);
    if (mirror != nullptr) in_the_way_ = table::ReadBlob(session_, mirror->detail);
    if (stop == Cause::kTimeout && !doubt && timeout_ns_ != 0) session_.Count(Stat::kTimeouts);
    table::Latched(session_, session_.slot().latch, [&] { DropRequest(session_, *waiting); });
    queued_ = 0;
    if (doubt) Fail(Cause::kInDoubt, *doubt);
    if (refusal != Cause::kNone) Fail(refusal, in_the_way_);
  }

  [[nodiscard]] std::string DescribeLimit() const {
    if (stop_ != Cause::kTimeout) return "";
    if (timeout_ns_ % os::kMillisecondNs != 0) {
      return Concat(" within ", timeout_ns_ / os::kMicrosecondNs, " microseconds");
    }
    return Concat(" within ", timeout_ns_ / os::kMillisecondNs, " ms");
  }

  Session& session_;
  const LockSpec& lock_;
  const table::Key key_;
  const std::int64_t timeout_ns_;
  const OnTimeout on_timeout_;
  Sleeper sleeper_;
  RequestId queued_ = 0;
  std::int64_t published_ns_ = 0;
  bool at_front_ = false;
  bool waited_ = false;
  bool asks_again_ = false;
  bool removed_early_ = false;
  Token token_ = 0;
  Cause stop_ = Cause::kNone;
  std::string in_the_way_;
};

// Returns 0 where the graph latch is needed.
[[gnu::flatten]] Token AcquireUncontended(Session& session, const LockSpec& lock) {
  const Txn& own = session.own();
  const table::Key key(session.header(), lock.site.id, lock.name);
  return table::Latched(session, session.slot().latch, [&]() -> Token {
    if (own.abort_cause != Cause::kNone || (own.retrying && own.request_count == 0)) return 0;
    return table::Latched(session, key.partition.latch, [&]() -> Token {
      CheckUp(session, lock.site);
      if (lock.site.id != kLocalSite && IsRemote(session, lock.site.id)) return 0;
      if (FindResource(session, key) == nullptr && HasTokens(session, key.partition)) [[likely]] {
        return AddLoneHold(session, own, key, lock.mode, lock.scope).token;
      }
      const table::Answer answer =
          Ask(session, own, key, lock.mode, lock.scope, table::Reach::kUncontended);
      return answer.outcome == Outcome::kGranted ? answer.request->token : 0;
    });
  });
}

[[gnu::noinline]] Token AcquireContended(Session& session, const LockSpec& lock,
                                         std::int64_t timeout_ns, OnTimeout on_timeout) {
  return ContendedAcquire(session, lock, timeout_ns, on_timeout).Run();
}

}  // namespace

Token AcquireOrAbort(Session& session, const LockSpec& lock, std::int64_t timeout_ns,
                     OnTimeout on_timeout) {
  session.set_patience(timeout_ns);
  try {
    return WithRoom(
        session, [&]() __attribute__((always_inline)) {
          TakeBackGivenUp(session);
          const Token token = AcquireUncontended(session, lock);
          return token != 0 ? token : AcquireContended(session, lock, timeout_ns, on_timeout);
        });
  } catch (const Error& error) {
    if (error.cause() != Cause::kTimeout || on_timeout == OnTimeout::kRaise) throw;
    return 0;
  }
}

void ClearAbort(Session& session) {
  table::WriteBlob(session, session.own().abort_detail, {});
  table::Latched(session, session.slot().latch,
                 [&] { session.Set(session.own().abort_cause, Cause::kNone); });
}

void RaiseToldAbort(const Session& session) {
  if (session.told_abort) throw Error(*session.told_abort);
  session.file().FailDamaged();
}

void ReportAbort(Session& session) {
  if (TakeAbort(session)) RaiseToldAbort(session);
}

void TakeBackGivenUpNow(Session& session) {
  UnderGraphLatch(session, [&] {
    table::Latched(session, session.slot().latch,
                   [&] { DropGivenUpRequest(session, session.slot()); });
  });
}

}  // namespace lockgraph::space
