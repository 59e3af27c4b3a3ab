#pragma once

// What connections and the agent share in serving philosophers.

#include <string>
#include <string_view>

#include "dining/forks.h"
#include "lock/graph_latch.h"

namespace lockgraph::dining {

void FinishUpdate(const GraphLatched& latched);

// Runs `body` under the graph latch, once all that earlier callers left undone is done.
template <typename Body>
auto AtTable(Session& session, Body&& body) {
  return UnderGraphLatch(session, [&](const GraphLatched& latched) {
    if (session.header().dining.busy || !session.header().dining.outbox.empty()) {
      FinishUpdate(latched);
      CarryForks(latched);
    }
    return body(latched);
  });
}

// Changes the philosopher, and then its halves to match.
void RunUpdate(const GraphLatched& latched, const Philosopher& philosopher, const Diner& diner,
               table::Update update);
void EndMeal(const GraphLatched& latched, const Philosopher& philosopher);

// Ends the hunger or the meal of a connection that is gone, and hunger that another host can no
// longer serve. Says whether it did.
bool ExcuseIfGone(const GraphLatched& latched, const Philosopher& philosopher);
void EndDeadManualDelivery(const GraphLatched& latched);
// Follows one chain of blockers: while all on it are alive, no other death matters. The far end of
// a long one is left to whoever has lately been there. Returns how many it checked.
std::uint32_t ExcuseDeadBlockers(const GraphLatched& latched, const Philosopher& philosopher);

// What is before `@host` in the name, or else nothing.
std::string_view NameAtHost(const Session& session, std::string_view name, HostId host);
// One that sits on this host, by its name or else as `name@host`.
const Philosopher* LookUpPhilosopher(const GraphLatched& latched, std::string_view name);
[[noreturn]] void FailNoPhilosopher(const GraphLatched& latched, std::string_view name);
const Philosopher& ExpectPhilosopher(const GraphLatched& latched, std::string_view name);

void CheckSiteUp(const GraphLatched& latched, const Philosopher& philosopher);
void CheckMayGetFork(const GraphLatched& latched, const Philosopher& philosopher);
// "philosopher 'a' is eating".
std::string DescribeAppetite(const Philosopher& philosopher);

}  // namespace lockgraph::dining
