// Prepared transactions.

#include "remote/prepare.h"
#include "sqlite/binding/features.h"
#include "sqlite/rows/row_tables.h"
#include "twophase/prepared.h"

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
  remote::PrepareEverywhere(call.session(), txn, note);
  call.Return(1);
}

void LockPrepareXact(Call& call) {
  const std::string_view txn = call.TxnName(0);
  PrepareAtCommit(call.connection(), txn, ReadNote(call));
  call.Return(1);
}

void LockAbandon(Call& call) {
  twophase::AbandonTxn(call.session(), call.TxnName(0));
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
