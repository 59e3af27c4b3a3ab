#include "sqlite/write_lock.h"

#include <algorithm>
#include <utility>

#include "os/futex.h"
#include "space/acquire.h"
#include "space/sql_transaction.h"
#include "space/turns.h"
#include "store/database.h"

namespace lockgraph::sqlite {
namespace {

// A turn that is parked and left holds up the others, so only one that keeps coming straight back
// may park.
constexpr std::int64_t kBurstGapNs = 50 * os::kMicrosecondNs;
constexpr int kGapsOfBurst = 4;

}  // namespace

std::string WriteLockName(sqlite3* db, const char* schema) {
  const std::string path = DatabasePath(db, schema);
  return path.empty() ? "" : "sqlite:write:" + path;
}

WriteTurn::WriteTurn(Connection& connection, const char* schema, std::int64_t timeout_ns,
                     TurnMemory& memory)
    : connection_(connection), memory_(memory) {
  if (sqlite3_txn_state(connection.db(), schema) != SQLITE_TXN_NONE) return;
  name_ = WriteLockName(connection.db(), schema);
  if (name_.empty()) return;
  const bool is_short = os::MonotonicNs() - memory.write_ended_ns < kBurstGapNs;
  memory.short_gaps = is_short ? std::min(memory.short_gaps + 1, kGapsOfBurst) : 0;
  if (memory.token != 0 && space::Unpark(connection.session(), memory.token)) return;
  memory.token = 0;
  Await(timeout_ns);
  memory.turn_ends_ns = os::DeadlineAfter(space::kTurnNs);
  memory.gave_notice = false;
}

void WriteTurn::Await(std::int64_t timeout_ns) {
  const std::int64_t deadline_ns = os::DeadlineAfter(timeout_ns);
  for (;;) {
    space::Session& session = connection_.session();
    try {
      memory_.token = space::Acquire(session, {name_, {}, Mode::kX, Scope::kFileLock}, timeout_ns,
                                     space::OnTimeout::kRaise);
      return;
    } catch (const Error& error) {
      // Under wait-die and wound-wait, one that holds nothing can simply ask again.
      const bool prevented = error.cause() == Cause::kDied || error.cause() == Cause::kWounded;
      if (!prevented || session.own().request_count != 0 ||
          sqlite3_get_autocommit(connection_.db()) == 0) {
        throw;
      }
    }
    session.ForgetToldAbort();
    if (store::IsInterrupted(connection_.db())) {
      Fail(Cause::kInterrupted, "gave up waiting for ", Quote(name_));
    }
    os::Sleep(kBurstGapNs);
    if (deadline_ns != os::kForeverNs) {
      timeout_ns = std::max<std::int64_t>(0, deadline_ns - os::MonotonicNs());
    }
  }
}

WriteTurn::~WriteTurn() {
  if (name_.empty()) return;
  const bool in_burst =
      memory_.short_gaps == kGapsOfBurst && os::MonotonicNs() < memory_.turn_ends_ns;
  connection_.IfJoined([&](space::Session& session) {
    if (in_burst && space::Park(session, memory_.token, memory_.turn_ends_ns,
                                std::exchange(memory_.gave_notice, true)
                                    ? space::Parking::kIfAwaited
                                    : space::Parking::kIfAwaitedWithNotice)) {
      return;
    }
    memory_.token = 0;
    memory_.gave_notice = false;
    space::GiveBack(session, {name_, {}, Mode::kX, Scope::kFileLock});
  });
  memory_.write_ended_ns = os::MonotonicNs();
}

}  // namespace lockgraph::sqlite
