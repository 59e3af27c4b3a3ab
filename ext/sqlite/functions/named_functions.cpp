// Named transactions.

#include "lock/session.h"
#include "remote/prepare.h"
#include "space/named.h"
#include "sqlite/binding/features.h"
#include "sqlite/rows/row_tables.h"
#include "twophase/prepared_store.h"

namespace lockgraph::sqlite {
namespace {

void LockBegin(Call& call) {
  const auto name = call.IsNull(0) ? std::nullopt : std::optional(call.TxnName(0));
  const std::int64_t priority = call.IsNull(1) ? 0 : call.Integer(1);
  const std::int64_t ttl_ns = call.Timeout(2, 0);
  if (!call.IsNull(2) && (ttl_ns == 0 || ttl_ns == os::kForeverNs)) {
    call.Refuse(2, "must be more than 0 and less than 292 years, or NULL for no lease");
  }
  call.Return(space::Begin(call.session(), name, priority, ttl_ns));
}

void LockRequest(Call& call) {
  const std::string_view txn = call.TxnName(0);
  const LockSpec lock = {call.Name(1), call.Site(3), call.OptionalMode(2).value_or(Mode::kX),
                         Scope::kTransaction};
  call.Return(Word(space::RequestFor(call.session(), txn, lock)));
}

void LockWait(Call& call) {
  const std::string_view txn = call.TxnName(0);
  const std::int64_t timeout_ns = call.Timeout(1, call.connection().timeout_ns);
  call.Return(Word(space::WaitFor(call.session(), txn, timeout_ns)));
}

void LockToken(Call& call) {
  const std::string_view txn = call.TxnName(0);
  const std::string_view name = call.Name(1);
  if (const Token token = space::TokenOf(call.session(), txn, name, call.Site(2)))
    call.Return(token);
}

void LockWithdraw(Call& call) {
  const std::string_view txn = call.TxnName(0);
  const std::string_view name = call.Name(1);
  call.Return(space::Withdraw(call.session(), txn, name, call.Site(2)));
}

void LockWork(Call& call) {
  const std::string_view txn = call.TxnName(0);
  const std::int64_t units = call.IsNull(1) ? 1 : call.Integer(1);
  if (units < 0) call.Refuse(1, "must not be negative");
  call.Return(space::AddWork(call.session(), txn, units));
}

void LockKill(Call& call) { call.Return(space::Kill(call.session(), call.TxnName(0))); }

template <void (*kAct)(Session&, std::string_view)>
void ActOnTxn(Call& call) {
  kAct(call.session(), call.TxnName(0));
  call.Return(1);
}

template <twophase::Resolution kResolution>
void EndTxn(Call& call) {
  const std::string_view txn = call.TxnName(0);
  if (!ResolveWithRows(call.connection(), txn, kResolution == twophase::Resolution::kCommit)) {
    remote::ResolveAnywhere(call.session(), txn, kResolution);
  }
  call.Return(1);
}

constexpr auto kNamedTxnFunctions = std::to_array<Function>({
    {"lock_begin(txn, priority, ttl_ms)", 0, LockBegin},
    {"lock_request(txn, name, mode, site)", 2, LockRequest},
    {"lock_wait(txn, timeout_ms)", 1, LockWait},
    {"lock_token(txn, name, site)", 2, LockToken},
    {"lock_withdraw(txn, name, site)", 2, LockWithdraw},
    {"lock_work(txn, units)", 1, LockWork},
    {"lock_renew(txn)", 1, ActOnTxn<space::Renew>},
    {"lock_commit(txn)", 1, EndTxn<twophase::Resolution::kCommit>},
    {"lock_rollback(txn)", 1, EndTxn<twophase::Resolution::kRollback>},
    {"lock_restart(txn)", 1, ActOnTxn<space::Restart>},
    {"lock_kill(txn)", 1, LockKill},
});

}  // namespace

std::span<const Function> NamedTxnFunctions() { return kNamedTxnFunctions; }

}  // namespace lockgraph::sqlite
