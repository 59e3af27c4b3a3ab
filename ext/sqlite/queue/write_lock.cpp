#include "sqlite/queue/write_lock.h"

#include <algorithm>
#include <utility>

#include "lock/acquire.h"
#include "lock/session.h"
#include "lock/sql_transaction.h"
#include "os/futex.h"

namespace lockgraph::sqlite {
namespace {

// A turn that is parked and left holds up the others, so only one that keeps coming straight back
// may park.
constexpr std::int64_t kBurstGapNs = 50 * os::kMicrosecondNs;
constexpr int kGapsOfBurst = 4;
constexpr int kTriesToSeize = 4;
constexpr std::int64_t kSeizePauseNs = 50 * os::kMicrosecondNs;

}  // namespace

std::string WriteLockName(sqlite3* db, const char* schema) {
  const std::string path = DatabasePath(db, schema);
  return path.empty() ? "" : Concat(lock::kWriteLockPrefix, path);
}

void Turn::Begin(bool granted) {
  state_ = granted ? State::kHeld : State::kNone;
  ends_ns_ = os::DeadlineAfter(lock::kTurnNs);
  gave_notice_ = false;
}

bool Turn::Resume() {
  if (parked()) state_ = lock::Unpark(connection_.session(), name_) ? State::kHeld : State::kNone;
  return held();
}

void Turn::Seize() noexcept {
  connection_.IfJoined([&](Session& session) {
    // A holder that has not parked it is about to, as it cannot have SQLite's lock.
    for (int tries = 0; tries < kTriesToSeize && !held(); ++tries) {
      if (tries != 0) os::Sleep(kSeizePauseNs);
      Begin(lock::SeizeTurn(session, name_));
    }
  });
}

void Turn::ParkFor(std::int64_t duration_ns) noexcept {
  if (parked()) connection_.IfJoined([&](Session&) { Resume(); });
  ParkOrEnd(os::DeadlineAfter(duration_ns), lock::Parking::kAlways);
}

void Turn::ParkForNextWrite() noexcept {
  if (os::MonotonicNs() >= ends_ns_) return End();
  ParkOrEnd(ends_ns_, std::exchange(gave_notice_, true) ? lock::Parking::kIfAwaited
                                                        : lock::Parking::kIfAwaitedWithNotice);
}

void Turn::ParkOrEnd(std::int64_t until_ns, lock::Parking parking) noexcept {
  if (!held()) return;
  connection_.IfJoined([&](Session& session) {
    if (lock::Park(session, name_, until_ns, parking)) state_ = State::kParked;
  });
  if (held()) End();
}

void Turn::End() noexcept {
  if (parked()) connection_.IfJoined([&](Session&) { Resume(); });
  const auto give_back = [&](Session& session) {
    lock::GiveBack(session, {name_, {}, Mode::kX, Scope::kFileLock});
  };
  if (held() && connection_.IfJoined(give_back)) state_ = State::kNone;
}

WriteTurn::WriteTurn(Connection& connection, const char* schema, std::int64_t timeout_ns,
                     TurnMemory& memory)
    : memory_(memory) {
  if (sqlite3_txn_state(connection.db(), schema) != SQLITE_TXN_NONE) return;
  std::string name = WriteLockName(connection.db(), schema);
  if (name.empty()) return;
  if (!memory.turn || memory.turn->name() != name) memory.turn.emplace(connection, std::move(name));
  turn_ = &*memory.turn;
  const bool is_short = os::MonotonicNs() - memory.write_ended_ns < kBurstGapNs;
  memory.short_gaps = is_short ? std::min(memory.short_gaps + 1, kGapsOfBurst) : 0;
  if (turn_->Resume()) return;
  lock::Acquire(connection.session(), {turn_->name(), {}, Mode::kX, Scope::kFileLock}, timeout_ns,
                lock::OnTimeout::kRaise);
  turn_->Begin(true);
}

WriteTurn::~WriteTurn() {
  if (turn_ == nullptr) return;
  memory_.short_gaps == kGapsOfBurst ? turn_->ParkForNextWrite() : turn_->End();
  memory_.write_ended_ns = os::MonotonicNs();
}

}  // namespace lockgraph::sqlite
