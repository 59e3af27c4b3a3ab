#include "space/session.h"

#include "space/detection.h"
#include "space/endings.h"
#include "space/reaper.h"
#include "table/blob.h"
#include "table/txns.h"

namespace lockgraph::space {

Session::Session(std::shared_ptr<Space> joined, table::Interrupted interrupted,
                 std::int64_t patience_ns)
    : SpaceOwner{std::move(joined)}, Actor(space->file(), std::move(interrupted)) {
  set_patience(patience_ns);
  UnderGraphLatch(*this, [&] {
    EndConnection(*this, slot());
    table::AddOwnTxn(*this);
  });
}

Session::~Session() {
  if (IsInherited()) return;
  try {
    StopAskingAboutInterrupts();
    set_patience(0);
    file().CheckIntact();
    UnderGraphLatch(*this, [&] { EndConnection(*this, slot()); });
    Vacate();
  } catch (...) {
    // The slot stays abandoned, and the first connection that it is in the way of ends it.
  }
}

void Settle(Session& session) {
  session.header().unsettled = false;
  table::WriteBlob(session, session.header().scratch, {});
  // In the order of a deadlock's resolution, which may be what was cut short.
  {
    const Collect no_grants_yet(session.postponed_grants);
    for (const Txn& txn : table::AllTxns(session)) FinishChore(session, txn);
  }
  RecheckEveryWait(session);
}

}  // namespace lockgraph::space
