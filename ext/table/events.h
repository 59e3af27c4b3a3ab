#pragma once

// Describing aborts, timeouts and long waits for the history. Each record gets its place in the
// file here, under the graph latch. The actor keeps the bytes until it has
// left the latch. An event that finds no memory, or comes in a storm, is counted as dropped.

#include <functional>
#include <string_view>
#include <vector>

#include "history/event.h"
#include "table/graph_guard.h"
#include "table/resources.h"

namespace lockgraph::table {

// Gives at most this many edges. It is called only for an event that is kept.
using EdgeSource = std::function<std::vector<Event::Edge>(std::size_t most)>;

// Before the transaction loses anything. With no `path`, the edges are those of its waits.
void NoteAbort(const GraphGuard& latched, const Txn& txn, Cause cause, std::string_view message,
               const EdgeSource& path = {});

// For a wait of the actor's own, which need not be in the queue. Takes the name's partition latch.
void NoteOwnWait(const GraphGuard& latched, EventKind kind, const Key& key, Mode mode,
                 std::int64_t waited_ns, std::string_view message = {});

// Leaves the actor's one unwritten event, if there is room, to the next holder of the graph latch.
// That is for a caller whom others are waiting for, as a write takes longer than finding a cycle.
void PutOffEvent(const GraphGuard& latched);
[[gnu::cold]] void TakeOverEvent(const GraphGuard& latched);

[[nodiscard]] bool IsLongWait(const Header& header, std::int64_t waited_ns);

// Called on a waiter's ticks, so that a wait which no process survives is on record too.
void NoteIfLong(const GraphGuard& latched, const Request& waiter);

// While it is still in the queue. Also counts it in the histogram.
void NoteWaitEnding(const GraphGuard& latched, const Request& waiter, WaitEnd end);

}  // namespace lockgraph::table
