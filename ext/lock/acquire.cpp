#include "lock/acquire.h"

#include "lock/asking.h"
#include "lock/endings.h"
#include "lock/graph_latch.h"
#include "lock/hooks.h"
#include "lock/short_turns.h"
#include "lock/sites.h"
#include "lock/sleeper.h"
#include "lock/tokens.h"
#include "lock/turns.h"
#include "lock/watch.h"
#include "os/failure_point.h"
#include "os/futex.h"
#include "table/events.h"
#include "table/requests.h"
#include "table/txns.h"

namespace lockgraph::lock {
namespace {

using table::Outcome;

// Whether a connection is blocked by one of the caller's newest holds. That one's tick, or the
// release, will soon take the graph latch.
bool BlocksAConnection(const GraphLatched& latched) {
  constexpr int kMostHoldsTried = 8;
  int tried = 0;
  bool is_awaited = false;
  table::FindNewest(latched, latched.own(), Scope::kConnection, [&](const Request& hold) {
    const Request* next = Waiters(latched, latched[hold.resource]).First();
    is_awaited = next != nullptr && latched[next->txn].kind == TxnKind::kConnection;
    return is_awaited || ++tried == kMostHoldsTried;
  });
  return is_awaited;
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
    if (timeout_ns_ != 0) statement_ = session_.running_statement();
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
    while (
        !UnderGraphLatch(session_, [&](const GraphLatched& latched) { return AskOnce(latched); })) {
      ReserveTokens(session_, key_.partition);
    }
    if (queued_ != 0 && !IsServedHere(session_, lock_.site.id)) {
      hooks::AwaitForwarded(session_, queued_, timeout_ns_);
    }
    if (queued_ == 0) return;
    const std::int64_t began_ns = os::MonotonicNs();
    Wait();
    session_.waited_briefly = os::MonotonicNs() - began_ns < kBriefWaitNs;
  }

  // Others remove the request of a waiter that seems to be stopped, and a turn that it is slow to
  // take up. It may have time left all the same.
  bool MustAskAgain() {
    if (token_ > 0 && IsTurn() && waited_ && !Unpark(session_, lock_.name)) token_ = 0;
    if (token_ != 0 || stop_ != Cause::kNone) return false;
    TakeBackGivenUp(session_);
    const Cause stop = sleeper_.ReasonToStop();
    if (stop != Cause::kNone) {
      UnderGraphLatch(session_, [&](const GraphLatched& latched) {
        GiveUp(latched, stop);
        if (stop == Cause::kTimeout) CountTimeout(latched);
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
  bool AskOnce(const GraphLatched& latched) {
    const Txn& own = latched.own();
    latched.slot().statement.Assign(statement_);
    if (own.abort.cause == Cause::kWounded && own.request_count == 0) {
      // It gave up everything by itself, which is all that the wound was for.
      ClearAbort(latched);
      latched.Set(own.abort.retrying, false);
    }
    if (TakeAbort(latched)) {
      token_ = kAbortedToken;
      return true;
    }
    if (const auto refusal = hooks::FindRefusal(latched, lock_)) throw Error(*refusal);
    if (timeout_ns_ == 0) ReapInTheWay(latched, own, lock_);
    const Asked asked = AskAndCheck(latched, own, lock_, Reach(), &queued_);
    token_ = asked.token;
    waited_ = asked.outcome == Outcome::kQueued;
    if (asked.outcome == Outcome::kBlocked) GiveUp(latched, Cause::kTimeout);
    if (asked.outcome == Outcome::kQueued) Look(latched);
    if (token_ == kAbortedToken && BlocksAConnection(latched)) PutOffEvent(latched);
    return asked.outcome != Outcome::kNeedsTokens;
  }

  // Sees where the queued request stands, and returns it while it waits.
  const Request* Look(const GraphLatched& latched) {
    const Request* last = table::RequestsOf(latched, latched.own(), lock_.scope).Last();
    const bool stands = last != nullptr && last->id == queued_;
    if (stands && last->wait && latched.slot().given_up != queued_) {
      at_front_ = latched[last->resource].waiters.first == latched.RefOf(*last);
      turn_left_ns_ = at_front_ && !IsTurn() ? TurnLeftNs(latched, latched[last->resource]) : 0;
      // Turns and leases at other hosts have timers that only the waiter keeps.
      may_be_watched_ = !IsTurn() && turn_left_ns_ == 0 && latched.own().remote.mirror_count == 0;
      PublishDeadline(*last);
      sleeper_.Listen(latched);
      return last;
    }
    queued_ = 0;
    if (stands && !last->wait) {
      token_ = last->token;
    } else if (TakeAbort(latched)) {
      token_ = kAbortedToken;
    } else if (published_ns_ == 0 && !IsTurn()) {
      latched.file().FailDamaged();
    }
    return nullptr;
  }

  void GiveUp(const GraphLatched& latched, Cause cause) {
    stop_ = cause;
    if (cause == Cause::kInterrupted || on_timeout_ == OnTimeout::kRaise) {
      in_the_way_ = DescribeOthers(latched, latched.own(), key_);
    }
  }

  void CountTimeout(const GraphLatched& latched) {
    // The write queue also waits in parts, and notes the timeout that fails a statement.
    if (lock_.scope == Scope::kFileLock) return;
    latched.Count(Stat::kTimeouts);
    const std::int64_t waited_ns = timeout_ns_ + (os::MonotonicNs() - sleeper_.deadline_ns());
    NoteOwnWait(latched, EventKind::kTimeout, key_, lock_.mode, waited_ns, in_the_way_);
  }

  bool TakeGrant() {
    const Slot& slot = session_.slot();
    if (slot.granted.load(std::memory_order_acquire) != queued_) return false;
    token_ = slot.granted_token.load(std::memory_order_relaxed);
    queued_ = 0;
    return true;
  }

  [[nodiscard]] std::int64_t TickNs() const {
    if (IsTurn()) return at_front_ ? kTurnTickNs : kTurnBackTickNs;
    if (turn_left_ns_ != 0) return std::min(turn_left_ns_, kFrontTickNs);
    return at_front_ ? kFrontTickNs : kBackTickNs;
  }

  void Wait() {
    os::FailurePoint("wait.begun");
    if (sleeper_.Linger(at_front_) && TakeGrant()) return;
    Watch watch(session_, sleeper_);
    for (;;) {
      const Cause stop = sleeper_.ReasonToStop();
      UnderGraphLatch(session_, [&](const GraphLatched& latched) { Recheck(latched, stop); });
      if (queued_ == 0) return;
      watch.Nap(TickNs(), may_be_watched_ ? session_.own().id : 0);
      if (TakeGrant()) return;
    }
  }

  void Recheck(const GraphLatched& latched, Cause stop) {
    hooks::ExpireForwarded(latched, &latched.own());
    ReapBlockers(latched, latched.own().id, queued_);
    const std::optional<Error> refusal = hooks::FindRefusal(latched, lock_);
    const Request* waiting = Look(latched);
    if (waiting == nullptr) return;
    NoteIfLong(latched, *waiting);
    const auto forwarded = hooks::LookAtForwarded(latched, *waiting);
    const Cause refused_there = forwarded ? forwarded->refusal : Cause::kNone;
    if (stop == Cause::kNone && !refusal && refused_there == Cause::kNone) return;
    GiveUp(latched, stop);
    if (forwarded) in_the_way_ = forwarded->in_the_way;
    if (stop == Cause::kTimeout && !refusal && timeout_ns_ != 0) CountTimeout(latched);
    table::Latched(latched, latched.slot().latch, [&] { DropRequest(latched, *waiting); });
    queued_ = 0;
    if (refusal) throw Error(*refusal);
    if (refused_there != Cause::kNone) Fail(refused_there, in_the_way_);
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
  std::int64_t turn_left_ns_ = 0;
  bool at_front_ = false;
  bool may_be_watched_ = false;
  bool waited_ = false;
  bool asks_again_ = false;
  bool removed_early_ = false;
  Token token_ = 0;
  Cause stop_ = Cause::kNone;
  std::string in_the_way_;
  std::string_view statement_;
};

// Returns 0 where the graph latch is needed.
[[gnu::flatten]] Token AcquireUncontended(Session& session, const LockSpec& lock) {
  const Txn& own = session.own();
  const table::Key key(session.header(), lock.site.id, lock.name);
  return table::Latched(session, session.slot().latch, [&]() -> Token {
    if (own.abort.cause != Cause::kNone || (own.abort.retrying && own.request_count == 0)) return 0;
    return table::Latched(session, key.partition.latch, [&]() -> Token {
      CheckUp(session, lock.site);
      if (lock.site.id != kLocalSite && !IsServedHere(session, lock.site.id)) return 0;
      if (FindResource(session, key) == nullptr && HasTokens(session, key.partition)) [[likely]] {
        return AddSoleHold(session, own, key, lock.mode, lock.scope).token;
      }
      const table::Answer answer =
          Ask(session, own, key, lock.mode, lock.scope, table::Reach::kUncontended);
      return answer.outcome == Outcome::kGranted ? answer.request->token : 0;
    });
  });
}

[[gnu::noinline]] Token AcquireContended(Session& session, const LockSpec& lock,
                                         std::int64_t timeout_ns, OnTimeout on_timeout) {
  const bool came_back = session.turn.length_ns != 0 && CameStraightBack(session);
  const Token token = ContendedAcquire(session, lock, timeout_ns, on_timeout).Run();
  session.turn.ends_ns = 0;
  if (came_back && token != 0) BeginTurn(session);
  return token;
}

}  // namespace

Token AcquireOrAbort(Session& session, const LockSpec& lock, std::int64_t timeout_ns,
                     OnTimeout on_timeout) {
  session.set_latch_timeout(timeout_ns);
  try {
    return WithRoom(
        session, [&]() __attribute__((always_inline)) {
          if (session.slot().given_up.load(std::memory_order_relaxed) != 0) [[unlikely]] {
            if (const Token kept = ResumeTurn(session, lock)) return kept;
            TakeBackGivenUpNow(session);
          }
          const Token token = AcquireUncontended(session, lock);
          return token != 0 ? token : AcquireContended(session, lock, timeout_ns, on_timeout);
        });
  } catch (const Error& error) {
    if (error.cause() != Cause::kTimeout || on_timeout == OnTimeout::kRaise) throw;
    return 0;
  }
}

}  // namespace lockgraph::lock
