#include "sqlite/write_lock.h"

#include <algorithm>
#include <utility>

#include "os/futex.h"
#include "space/acquire.h"
#include "space/sql_transaction.h"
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

void Turn::Begin(bool granted) {
  state_ = granted ? State::kHeld : State::kNone;
  ends_ns_ = os::DeadlineAfter(space::kTurnNs);
  gave_notice_ = false;
}

bool Turn::Resume() {
  if (parked()) state_ = space::Unpark(connection_.session(), name_) ? State::kHeld : State::kNone;
  return held();
}

void Turn::ParkForRetry() noexcept {
  ParkOrEnd(os::DeadlineAfter(space::kLongestParkingNs), space::Parking::kAlways);
}

void Turn::ParkForNextWrite() noexcept {
  if (os::MonotonicNs() >= ends_ns_) return End();
  ParkOrEnd(ends_ns_, std::exchange(gave_notice_, true) ? space::Parking::kIfAwaited
                                                        : space::Parking::kIfAwaitedWithNotice);
}

void Turn::ParkOrEnd(std::int64_t until_ns, space::Parking parking) noexcept {
  if (!held()) return;
  connection_.IfJoined([&](space::Session& session) {
    if (space::Park(session, name_, until_ns, parking)) state_ = State::kParked;
  });
  End();
}

void Turn::End() noexcept {
  const auto give_back = [&](space::Session& session) {
    space::GiveBack(session, {name_, {}, Mode::kX, Scope::kFileLock});
  };
  if (held() && connection_.IfJoined(give_back)) state_ = State::kNone;
}

WriteTurn::WriteTurn(Connection& connection, const char* schema, std::int64_t timeout_ns,
                     TurnMemory& memory)
    : connection_(connection), memory_(memory) {
  if (sqlite3_txn_state(connection.db(), schema) != SQLITE_TXN_NONE) return;
  std::string name = WriteLockName(connection.db(), schema);
  if (name.empty()) return;
  if (!memory.turn || memory.turn->name() != name) memory.turn.emplace(connection, std::move(name));
  turn_ = &*memory.turn;
  const bool is_short = os::MonotonicNs() - memory.write_ended_ns < kBurstGapNs;
  memory.short_gaps = is_short ? std::min(memory.short_gaps + 1, kGapsOfBurst) : 0;
  if (!turn_->Resume()) Await(timeout_ns);
}

void WriteTurn::Await(std::int64_t timeout_ns) {
  const std::int64_t deadline_ns = os::DeadlineAfter(timeout_ns);
  for (;;) {
    space::Session& session = connection_.session();
    try {
      space::Acquire(session, {turn_->name(), {}, Mode::kX, Scope::kFileLock}, timeout_ns,
                     space::OnTimeout::kRaise);
      return turn_->Begin(true);
    } catch (const Error& error) {
      // Under wait-die and wound-wait, one that holds nothing can simply ask again.
      const bool prevented = error.cause() == Cause::kDied || error.cause() == Cause::kWounded;
      if (!prevented || space::HasRequests(session) ||
          sqlite3_get_autocommit(connection_.db()) == 0) {
        throw;
      }
    }
    session.ForgetToldAbort();
    if (store::IsInterrupted(connection_.db())) {
      Fail(Cause::kInterrupted, "gave up waiting for ", Quote(turn_->name()));
    }
    os::Sleep(kBurstGapNs);
    if (deadline_ns != os::kForeverNs) {
      timeout_ns = std::max<std::int64_t>(0, deadline_ns - os::MonotonicNs());
    }
  }
}

WriteTurn::~WriteTurn() {
  if (turn_ == nullptr) return;
  memory_.short_gaps == kGapsOfBurst ? turn_->ParkForNextWrite() : turn_->End();
  memory_.write_ended_ns = os::MonotonicNs();
}

}  // namespace lockgraph::sqlite
