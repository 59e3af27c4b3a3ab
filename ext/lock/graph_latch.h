#pragma once

#include "lock/graph_latched.h"
#include "lock/hooks.h"
#include "table/events.h"

namespace lockgraph::lock {

// Finishes what a connection that died or failed under the graph latch left undone.
void Settle(const GraphLatched& latched);

// Writes the events that the session noted under the latch, or counts them as dropped.
void WriteHistory(Session& session) noexcept;

// Runs `body` as the holder of the graph latch. Never call into SQLite from it.
template <typename Body>
auto UnderGraphLatch(Session& session, Body&& body) {
  struct AfterLatch {
    Session& session;
    ~AfterLatch() {
      session.WakeSleepers();
      if (!session.unwritten.empty()) WriteHistory(session);
    }
  } after{session};
  hooks::BeforeGraphLatch(session);
  return table::WithGraphGuard(session, [&](const table::GraphGuard& guard) {
    const GraphLatched latched(guard, session);
    const table::Header& header = session.header();
    try {
      if (header.history.put_off) TakeOverEvent(latched);
      if (header.unsettled) Settle(latched);
      return body(latched);
    } catch (const Error& error) {
      // These can strike between any two steps. The others are refusals, made before the first.
      const Cause cause = error.cause();
      if (cause == Cause::kTimeout || cause == Cause::kInterrupted || cause == Cause::kIo) {
        header.unsettled = true;
      }
      throw;
    } catch (...) {
      header.unsettled = true;
      throw;
    }
  });
}

}  // namespace lockgraph::lock
