#pragma once

// Runs the philosophers' protocol on the side file.
//
// The step that changes a half also puts it in the outbox, where it stays until the twin or the
// mailbox has its note. So neither a death nor a full table loses one.

#include <string>

#include "lock/graph_latched.h"
#include "protocol/dining.h"
#include "table/philosophers.h"

namespace lockgraph::dining {

using table::Half;
using table::Philosopher;

// Stores the protocol's result in the open step, and wakes whoever waits for the meal.
void StoreDiner(const GraphLatched& latched, const Philosopher& philosopher, const Diner& diner);

// Begins its meal, in the open step, where it is hungry and lacks no fork.
void LetEatIfAble(const GraphLatched& latched, const Philosopher& philosopher);

// Lays both halves afresh, in the open step.
void LayFork(const GraphLatched& latched, const Half& half, const Half& twin);
// Takes the half out of its owner's counts, in the open step. The owner does not begin to eat.
void ForgetFork(const GraphLatched& latched, const Half& half);

// An edge to another host may have an offer to make once a meal is over.
inline bool HasNotesDue(const Philosopher& philosopher) {
  return philosopher.remote_edges > 0 || protocol::HasWork(philosopher.diner);
}
// Sends the forks and requests that are due from this philosopher.
void SendDueForks(const GraphLatched& latched, const Philosopher& philosopher);

// Empties the outbox and, unless delivery is `manual`, the mailbox.
void CarryForks(const GraphLatched& latched);

// For the mailbox.
void ReceiveForkMessage(const GraphLatched& latched, const protocol::Envelope& envelope);
std::string DescribeForkMessage(const GraphLatched& latched, const protocol::Envelope& envelope);

}  // namespace lockgraph::dining
