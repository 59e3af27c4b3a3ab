// PostgreSQL's advisory locks and MariaDB's named locks.

#include "lock/acquire.h"
#include "lock/holders.h"
#include "lock/holds.h"
#include "lock/session.h"
#include "sqlite/binding/features.h"
#include "sqlite/transaction/transaction.h"

namespace lockgraph::sqlite {
namespace {

// How drivers show PostgreSQL's `void`.
constexpr std::string_view kVoid;

// Empty where a key is NULL, for which PostgreSQL does nothing and returns NULL.
std::string AdvisoryName(Call& call) {
  if (call.IsNull(0) || call.IsNull(call.size() - 1)) return "";
  if (call.size() == 1) return Concat("pg:", call.Integer(0));
  const auto half = [&](std::size_t index) {
    const std::int64_t key = call.Integer(index);
    if (!std::in_range<std::int32_t>(key)) call.Refuse(index, "must fit 32 bits, as one of two");
    return key;
  };
  return Concat("pg:", half(0), ",", half(1));
}

template <Mode kMode, Scope kScope>
void AdvisoryLock(Call& call) {
  const std::string name = AdvisoryName(call);
  if (name.empty()) return;
  call.connection().transaction().Acquire({name, {}, kMode, kScope}, call.connection().timeout_ns,
                                          lock::OnTimeout::kRaise);
  call.Return(kVoid);
}

void ReturnWhetherGranted(Call& call, const LockSpec& lock, std::int64_t timeout_ns) {
  Transaction& transaction = call.connection().transaction();
  call.Return(transaction.Acquire(lock, timeout_ns, lock::OnTimeout::kReturnZero) != 0 ? 1 : 0);
}

template <Mode kMode, Scope kScope>
void AdvisoryTry(Call& call) {
  const std::string name = AdvisoryName(call);
  if (!name.empty()) ReturnWhetherGranted(call, {name, {}, kMode, kScope}, 0);
}

template <Mode kMode>
void AdvisoryUnlock(Call& call) {
  const std::string name = AdvisoryName(call);
  if (!name.empty()) call.Return(lock::Release(call.session(), {name, {}, kMode}) ? 1 : 0);
}

void AdvisoryUnlockAll(Call& call) {
  ReleaseAll(call.session(), Scope::kConnection);
  call.Return(kVoid);
}

// MariaDB returns NULL for a name that is NULL or empty.
template <void (*kRun)(Call&, std::string_view)>
void IfNamed(Call& call) {
  if (!call.Bytes(0).value_or("").empty()) kRun(call, call.Name(0));
}

void GetLock(Call& call, std::string_view name) {
  if (call.IsNull(1)) return;
  const std::int64_t timeout_ns = call.ReadDuration(1, os::kSecondNs);
  if (sqlite3_value_double(call.value(1)) >= 0) ReturnWhetherGranted(call, {name}, timeout_ns);
}

void ReleaseLock(Call& call, std::string_view name) {
  if (lock::Release(call.session(), {name, {}, Mode::kX})) return call.Return(1);
  if (FindHolder(call.session(), name)) call.Return(std::int64_t{0});
}

void IsFreeLock(Call& call, std::string_view name) {
  call.Return(FindHolder(call.session(), name) ? 0 : 1);
}

void IsUsedLock(Call& call, std::string_view name) {
  if (const auto holder = FindHolder(call.session(), name)) call.Return(*holder);
}

void ReleaseAllLocks(Call& call) { call.Return(ReleaseAll(call.session(), Scope::kConnection)); }

constexpr auto kCompatibleFunctions = std::to_array<Function>({
    {"pg_advisory_lock(key, key2)", 1, AdvisoryLock<Mode::kX, Scope::kConnection>},
    {"pg_advisory_lock_shared(key, key2)", 1, AdvisoryLock<Mode::kS, Scope::kConnection>},
    {"pg_advisory_xact_lock(key, key2)", 1, AdvisoryLock<Mode::kX, Scope::kTransaction>},
    {"pg_advisory_xact_lock_shared(key, key2)", 1, AdvisoryLock<Mode::kS, Scope::kTransaction>},
    {"pg_try_advisory_lock(key, key2)", 1, AdvisoryTry<Mode::kX, Scope::kConnection>},
    {"pg_try_advisory_lock_shared(key, key2)", 1, AdvisoryTry<Mode::kS, Scope::kConnection>},
    {"pg_try_advisory_xact_lock(key, key2)", 1, AdvisoryTry<Mode::kX, Scope::kTransaction>},
    {"pg_try_advisory_xact_lock_shared(key, key2)", 1, AdvisoryTry<Mode::kS, Scope::kTransaction>},
    {"pg_advisory_unlock(key, key2)", 1, AdvisoryUnlock<Mode::kX>},
    {"pg_advisory_unlock_shared(key, key2)", 1, AdvisoryUnlock<Mode::kS>},
    {"pg_advisory_unlock_all()", 0, AdvisoryUnlockAll},
    {"get_lock(name, timeout_seconds)", 2, IfNamed<GetLock>},
    {"release_lock(name)", 1, IfNamed<ReleaseLock>},
    {"is_free_lock(name)", 1, IfNamed<IsFreeLock>, true},
    {"is_used_lock(name)", 1, IfNamed<IsUsedLock>, true},
    {"release_all_locks()", 0, ReleaseAllLocks},
});

}  // namespace

std::span<const Function> CompatibleFunctions() { return kCompatibleFunctions; }

}  // namespace lockgraph::sqlite
