// lock_queue_writes, lock_claim, lock_claim_xact, lock_is_writing and lock_use_space.

#include <filesystem>
#include <new>

#include "lock/acquire.h"
#include "lock/holders.h"
#include "lock/session.h"
#include "os/paths.h"
#include "sqlite/binding/features.h"
#include "sqlite/queue/write_queue.h"
#include "sqlite/transaction/enlisted_table.h"
#include "sqlite/transaction/transaction.h"

namespace lockgraph::sqlite {
namespace {

void LockQueueWrites(Call& call) {
  Connection& connection = call.connection();
  connection.write_queue().Start(call.Timeout(0, connection.timeout_ns));
  call.Return(1);
}

// The aggregate's state, which SQLite fills with zeros.
struct Claim {
  sqlite3_value* value;
};

template <Scope kScope>
void ClaimRow(Call& call) {
  auto* claim = static_cast<Claim*>(sqlite3_aggregate_context(call.context(), sizeof(Claim)));
  if (claim == nullptr) throw std::bad_alloc();
  if (claim->value != nullptr) return;
  const LockSpec lock = {call.Name(0), {}, call.OptionalMode(1).value_or(Mode::kX), kScope};
  if (HoldsItself(call.session(), lock.name)) return;
  // Copied first, so that running out of memory leaves no lock that nobody knows of.
  const auto free_value = [](sqlite3_value* value) { sqlite3_value_free(value); };
  std::unique_ptr<sqlite3_value, decltype(free_value)> copy(sqlite3_value_dup(call.value(0)));
  if (!copy) throw std::bad_alloc();
  try {
    if (call.connection().transaction().Acquire(lock, 0, lock::OnTimeout::kReturnZero) != 0) {
      claim->value = copy.release();
    }
  } catch (const Error& error) {
    // One job in doubt must not stop the queue.
    if (error.cause() != Cause::kInDoubt) throw;
  }
}

void ReturnClaim(sqlite3_context* context) {
  const auto* claim = static_cast<Claim*>(sqlite3_aggregate_context(context, 0));
  if (claim == nullptr || claim->value == nullptr) return;
  sqlite3_result_value(context, claim->value);
  sqlite3_value_free(claim->value);
}

void LockIsWriting(Call& call) {
  sqlite3* db = call.connection().db();
  bool is_writing = false;
  for (int index = 0; const char* schema = sqlite3_db_name(db, index); ++index) {
    is_writing |= std::string_view(schema) != kPrivateSchema &&
                  sqlite3_txn_state(db, schema) == SQLITE_TXN_WRITE;
  }
  call.Return(is_writing ? 1 : 0);
}

void LockUseSpace(Call& call) {
  const std::string path(call.Bytes(0).value_or(""));
  std::error_code ignored;
  if (!call.IsNull(0) && (path.find('\0') != std::string::npos ||
                          !std::filesystem::is_regular_file(os::ToPath(path), ignored))) {
    call.Refuse(0, "must name a database file that exists");
  }
  call.connection().UseSpace(path);
  call.Return(1);
}

constexpr auto kApplicationFunctions = std::to_array<Function>({
    {"lock_queue_writes(timeout_ms)", 0, LockQueueWrites},
    {"lock_claim(name, mode)", 1, ClaimRow<Scope::kConnection>, false, ReturnClaim},
    {"lock_claim_xact(name, mode)", 1, ClaimRow<Scope::kTransaction>, false, ReturnClaim},
    {"lock_is_writing()", 0, LockIsWriting},
    {"lock_use_space(database_path)", 1, LockUseSpace},
});

}  // namespace

std::span<const Function> ApplicationFunctions() { return kApplicationFunctions; }

}  // namespace lockgraph::sqlite
