#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "history/event.h"
#include "lock/session.h"

namespace lockgraph::space {

// Oldest first. Reaps the dead before, as that ends their waits and leases, and gives others a
// moment to write the records that they have placed.
std::vector<Event> ReadHistory(Session& session);

// For a side file that was just laid out, and could not take the cursor over from the last one.
void RestoreHistoryCursor(const table::SideFile& fresh, const history::RingFile& file);

// A statement has waited for one of SQLite's own locks, which has this name in the write queue.
void NoteFileLockWait(Session& session, EventKind kind, std::string_view name,
                      std::int64_t waited_ns, std::string_view if_nobody_holds_it);

}  // namespace lockgraph::space
