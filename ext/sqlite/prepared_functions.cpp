// Prepared transactions.

#include "space/prepared.h"
#include "space/prepared_elsewhere.h"
#include "sqlite/features.h"
#include "sqlite/row_tables.h"

namespace lockgraph::sqlite {
namespace {

constexpr std::size_t kMaxNoteBytes = 1 << 20;

std::string_view ReadNote(Call& call) {
  const std::string_view note = call.Bytes(1).value_or("");
  if (note.size() > kMaxNoteBytes) {
    call.Refuse(1, Concat("must have at most ", kMaxNoteBytes, " bytes"), Cause::kLimit);
  }
  return note;
}

void LockPrepare(Call& call) {
  const std::string_view txn = call.TxnName(0);
  const std::string_view note = ReadNote(call);
  PrepareEverywhere(call.session(), txn, note);
  call.Return(1);
}

void LockPrepareXact(Call& call) {
  const std::string_view txn = call.TxnName(0);
  PrepareAtCommit(call.connection(), txn, ReadNote(call));
  call.Return(1);
}

void LockAbandon(Call& call) {
  AbandonTxn(call.session(), call.TxnName(0));
  call.Return(1);
}

constexpr auto kPreparedFunctions = std::to_array<Function>({
    {"lock_prepare(txn, note)", 1, LockPrepare},
    {"lock_prepare_xact(txn, note)", 1, LockPrepareXact},
    {"lock_abandon(txn)", 1, LockAbandon},
});

}  // namespace

std::span<const Function> PreparedFunctions() { return kPreparedFunctions; }

}  // namespace lockgraph::sqlite
