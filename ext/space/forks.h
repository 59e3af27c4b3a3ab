#pragma once

// Runs the philosophers' protocol on the side file. All of this needs the graph latch.
//
// The step that changes a half also puts it in the outbox, where it stays until the twin or the
// mailbox has its note. So neither a death nor a full table loses one.

#include <string>

#include "protocol/dining.h"
#include "space/session.h"
#include "table/philosophers.h"

namespace lockgraph::space {

using table::Half;
using table::Philosopher;

// Stores the protocol's result in the open step, and wakes whoever waits for the meal.
void StoreDiner(Session& session, const Philosopher& philosopher, const Diner& diner);

// Begins its meal, in the open step, where it is hungry and lacks no fork.
void LetEatIfAble(Session& session, const Philosopher& philosopher);

// Lays both halves afresh, in the open step.
void LayFork(Session& session, const Half& half, const Half& twin);
// Takes the half out of its owner's counts, in the open step. The owner does not begin to eat.
void ForgetFork(Session& session, const Half& half);

// An edge to another host may have an offer to make once a meal is over.
inline bool NeedsTending(const Philosopher& philosopher) {
  return philosopher.far_edges > 0 || protocol::HasWork(philosopher.diner);
}
// Sends the forks and requests that are due from this philosopher.
void TendForks(Session& session, const Philosopher& philosopher);

// Empties the outbox and, unless delivery is `manual`, the mailbox.
void CarryForks(Session& session);

// For the mailbox.
void ReceiveForkMessage(Session& session, const protocol::Envelope& envelope);
std::string DescribeForkMessage(Session& session, const protocol::Envelope& envelope);

}  // namespace lockgraph::space
