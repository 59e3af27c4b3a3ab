#include "space/lasting_history.h"

#include "lock/graph_latch.h"
#include "lock/reaper.h"
#include "os/futex.h"
#include "table/events.h"

namespace lockgraph::space {
namespace {

constexpr std::int64_t kUnwrittenTimeoutNs = os::kSecondNs / 2;

}  // namespace

std::vector<Event> ReadHistory(Session& session) {
  ReapAll(session);
  const table::HistoryState& state = session.header().history;
  const std::int64_t placed =
      UnderGraphLatch(session, [&](const GraphLatched& /*latched*/) { return state.placed; });
  const std::int64_t deadline_ns = os::DeadlineAfter(kUnwrittenTimeoutNs);
  while (state.written < placed && os::MonotonicNs() < deadline_ns) os::Sleep(os::kMillisecondNs);
  // Its writer may have died, and then the next reader need not wait.
  state.MarkWritten(placed);
  return session.space->history().Read(state.rows).events;
}

void RestoreHistoryCursor(const table::SideFile& fresh, const history::RingFile& file) {
  table::HistoryCursor& cursor = fresh.header().history.cursor;
  if (cursor.known) return;
  try {
    const history::DecodedRing found = file.Read(0);
    cursor = {true, found.last_id, found.next_offset};
  } catch (const Error&) {
    // A history that cannot be read must not keep anyone from locking.
  }
}

void NoteFileLockWait(Session& session, EventKind kind, std::string_view name,
                      std::int64_t waited_ns, std::string_view if_nobody_holds_it) {
  const std::string_view statement = session.running_statement();
  const table::Key key(session.header(), kLocalSite, name);
  UnderGraphLatch(session, [&](const GraphLatched& latched) {
    latched.slot().statement.Assign(statement);
    if (kind == EventKind::kTimeout) latched.Count(Stat::kTimeouts);
    NoteOwnWait(latched, kind, key, Mode::kX, waited_ns, if_nobody_holds_it);
  });
}

}  // namespace lockgraph::space
