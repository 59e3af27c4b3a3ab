// Semaphores. A permit is a hold like any other, in a mode that says how many there are.

#include "lock/acquire.h"
#include "lock/holds.h"
#include "lock/session.h"
#include "space/named.h"
#include "sqlite/binding/features.h"
#include "sqlite/transaction/transaction.h"

namespace lockgraph::sqlite {
namespace {

Mode PermitsArgument(Call& call, std::size_t index) {
  const std::int64_t permits = call.Integer(index);
  if (permits < 1 || permits > kMaxPermits) [[unlikely]] {
    call.Refuse(index, Concat("must be from 1 to ", kMaxPermits));
  }
  return PermitMode(permits);
}

template <lock::OnTimeout kOnTimeout>
[[gnu::flatten]] void AcquirePermit(Call& call) {
  const std::string_view name = call.Name(0);
  const Mode mode = PermitsArgument(call, 1);
  const std::int64_t timeout_ns =
      call.Timeout(2, kOnTimeout == lock::OnTimeout::kRaise ? call.connection().timeout_ns : 0);
  Transaction& transaction = call.connection().transaction();
  Session* session = transaction.SessionWithin(timeout_ns, kOnTimeout);
  if (session == nullptr) return call.Return(Token{0});
  const Token token =
      transaction.AcquireOrAbort(*session, {name, call.Site(3), mode}, timeout_ns, kOnTimeout);
  token != lock::kAbortedToken ? call.Return(token) : call.ReturnReportedAbort();
}

[[gnu::flatten]] void ReleasePermit(Call& call) {
  const lock::HoldSpec hold = {.name = call.Name(0), .site = call.Site(1), .only_permit = true};
  Session& session = call.session();
  if (!lock::Release(session, hold)) lock::FailNotHeld(session, hold);
  call.Return(1);
}

void RequestPermit(Call& call) {
  const std::string_view txn = call.TxnName(0);
  const LockSpec lock = {call.Name(1), call.Site(3), PermitsArgument(call, 2), Scope::kTransaction};
  call.Return(Word(space::RequestFor(call.session(), txn, lock)));
}

constexpr auto kPermitFunctions = std::to_array<Function>({
    {"lock_acquire_permit(name, permits, timeout_ms, site)", 2,
     AcquirePermit<lock::OnTimeout::kRaise>},
    {"lock_try_permit(name, permits, timeout_ms, site)", 2,
     AcquirePermit<lock::OnTimeout::kReturnZero>},
    {"lock_release_permit(name, site)", 1, ReleasePermit},
    {"lock_request_permit(txn, name, permits, site)", 3, RequestPermit},
});

}  // namespace

std::span<const Function> PermitFunctions() { return kPermitFunctions; }

}  // namespace lockgraph::sqlite
