#pragma once

// What connections and the agent share in serving philosophers. All but AtTable() need the graph
// latch.

#include <string>
#include <string_view>

#include "space/forks.h"

namespace lockgraph::space {

void FinishErrand(Session& session);

// Runs `body` under the graph latch, once all that earlier callers left undone is done.
template <typename Body>
auto AtTable(Session& session, Body&& body) {
  return UnderGraphLatch(session, [&] {
    if (session.header().dining.busy || !session.header().dining.outbox.empty()) {
      FinishErrand(session);
      CarryForks(session);
    }
    return body();
  });
}

// Changes the philosopher, and then its halves to match.
void RunErrand(Session& session, const Philosopher& philosopher, const Diner& diner,
               table::Errand errand);
void EndMeal(Session& session, const Philosopher& philosopher);

// Ends the hunger or the meal of a connection that is gone, and hunger that another host can no
// longer serve. Says whether it did.
bool ExcuseIfGone(Session& session, const Philosopher& philosopher);
void EndDeadManualDelivery(Session& session);
// Follows one chain of blockers: while all on it are alive, no other death matters. The far end of
// a long one is left to whoever has lately been there. Returns how many it checked.
std::uint32_t ExcuseDeadBlockers(Session& session, const Philosopher& philosopher);

// What is before `@host` in the name, or else nothing.
std::string_view NameAtHost(const Session& session, std::string_view name, HostId host);
// One that sits on this host, by its name or else as `name@host`.
const Philosopher* LookUpPhilosopher(Session& session, std::string_view name);
[[noreturn]] void FailNoPhilosopher(Session& session, std::string_view name);
const Philosopher& ExpectPhilosopher(Session& session, std::string_view name);

void CheckSiteUp(Session& session, const Philosopher& philosopher);
void CheckMayGetFork(Session& session, const Philosopher& philosopher);
// "philosopher 'a' is eating".
std::string DescribeAppetite(const Philosopher& philosopher);

}  // namespace lockgraph::space
