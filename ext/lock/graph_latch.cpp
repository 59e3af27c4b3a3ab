#include "lock/graph_latch.h"

#include "lock/endings.h"
#include "table/blob.h"
#include "table/txns.h"

namespace lockgraph::lock {

void Settle(const GraphLatched& latched) {
  latched.header().unsettled = false;
  table::WriteBlob(latched, latched.header().scratch, {});
  // In the order of a deadlock's resolution, which may be what was cut short.
  {
    const Collect no_grants_yet(latched.session().postponed_grants);
    for (const Txn& txn : table::AllTxns(latched)) FinishCleanup(latched, txn);
  }
  hooks::OnGraphChanged(latched);
}

void WriteHistory(Session& session) noexcept {
  const table::HistoryState& state = session.header().history;
  const std::span records(session.unwritten);
  for (const history::PlacedRecord& lost :
       records.subspan(session.space->history().Write(records))) {
    if (lost.is_event) ++state.dropped;
  }
  state.MarkWritten(records.back().number);
  session.unwritten.clear();
}

}  // namespace lockgraph::lock
