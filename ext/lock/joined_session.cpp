#include "lock/joined_session.h"

#include "lock/graph_latch.h"
#include "lock/reaper.h"
#include "table/txns.h"

namespace lockgraph::lock {

JoinedSession::JoinedSession(std::shared_ptr<Space> joined, table::Interrupted interrupted,
                             std::int64_t latch_timeout_ns)
    : Session(std::move(joined), std::move(interrupted)) {
  space->bell().Arm();
  set_latch_timeout(latch_timeout_ns);
  UnderGraphLatch(*this, [&](const GraphLatched& latched) {
    EndConnection(latched, slot());
    table::AddOwnTxn(latched);
  });
}

JoinedSession::~JoinedSession() {
  if (IsInherited()) return;
  try {
    StopAskingAboutInterrupts();
    set_latch_timeout(0);
    file().CheckIntact();
    UnderGraphLatch(*this, [&](const GraphLatched& latched) { EndConnection(latched, slot()); });
    Vacate();
  } catch (...) {
    // The slot stays abandoned, and the first connection that it is in the way of ends it.
  }
}

}  // namespace lockgraph::lock
