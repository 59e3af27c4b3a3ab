// The connection's own locks.

#include "lock/acquire.h"
#include "lock/holds.h"
#include "lock/session.h"
#include "remote/requests.h"
#include "space/named.h"
#include "sqlite/binding/features.h"
#include "sqlite/transaction/transaction.h"

namespace lockgraph::sqlite {
namespace {

[[gnu::flatten]] void AcquireOwn(Call& call, Scope scope, std::int64_t default_ns,
                                 lock::OnTimeout on_timeout) {
  const std::string_view name = call.Name(0);
  const std::int64_t timeout_ns = call.Timeout(1, default_ns);
  const Mode mode = call.OptionalMode(2).value_or(Mode::kX);
  Transaction& transaction = call.connection().transaction();
  Session* session = transaction.SessionWithin(timeout_ns, on_timeout);
  if (session == nullptr) return call.Return(Token{0});
  const LockSpec lock = {name, call.Site(3), mode, scope};
  const Token token = transaction.AcquireOrAbort(*session, lock, timeout_ns, on_timeout);
  token != lock::kAbortedToken ? call.Return(token) : call.ReturnReportedAbort();
}

template <Scope kScope>
void LockAcquire(Call& call) {
  AcquireOwn(call, kScope, call.connection().timeout_ns, lock::OnTimeout::kRaise);
}

template <Scope kScope>
void LockTry(Call& call) {
  AcquireOwn(call, kScope, 0, lock::OnTimeout::kReturnZero);
}

template <bool kEvenIfStopped>
[[gnu::flatten]] void LockRelease(Call& call) {
  const lock::HoldSpec hold = {call.Name(0), call.Site(2), call.OptionalMode(1), Scope::kConnection,
                               kEvenIfStopped};
  Session& session = call.session();
  if (!lock::Release(session, hold)) lock::FailNotHeld(session, hold);
  call.Return(1);
}

void LockReleaseAll(Call& call) { call.Return(ReleaseAll(call.session(), Scope::kConnection)); }

void LockCheck(Call& call) {
  const std::string_view name = call.Name(0);
  const Token token = call.Integer(1);
  const SiteRef site = call.Site(2);
  Session& session = call.session();
  const bool stands = IsStanding(session, name, site, token) ||
                      remote::IsStandingElsewhere(session, name, site, token);
  call.Return(stands ? 1 : 0);
}

void LockSelf(Call& call) { call.Return(call.session().own().name.view()); }

void LockJoin(Call& call) {
  Session& session = call.session();
  space::Join(session, call.IsNull(0) ? std::nullopt : std::optional(call.TxnName(0)));
  call.Return(1);
}

constexpr auto kLockFunctions = std::to_array<Function>({
    {"lock_acquire(name, timeout_ms, mode, site)", 1, LockAcquire<Scope::kConnection>},
    {"lock_try(name, timeout_ms, mode, site)", 1, LockTry<Scope::kConnection>},
    {"lock_acquire_xact(name, timeout_ms, mode, site)", 1, LockAcquire<Scope::kTransaction>},
    {"lock_try_xact(name, timeout_ms, mode, site)", 1, LockTry<Scope::kTransaction>},
    {"lock_release(name, mode, site)", 1, LockRelease<false>},
    {"lock_drop(name, mode, site)", 1, LockRelease<true>},
    {"lock_release_all()", 0, LockReleaseAll},
    {"lock_check(name, token, site)", 2, LockCheck, true},
    {"lock_self()", 0, LockSelf, true},
    {"lock_join(txn)", 0, LockJoin},
});

}  // namespace

std::span<const Function> LockFunctions() { return kLockFunctions; }

}  // namespace lockgraph::sqlite
