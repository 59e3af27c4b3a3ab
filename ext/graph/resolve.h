#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "core/policy.h"
#include "core/queue.h"

// What to do about the cycles in a set of queues. A node with several waits is ranked by the key
// of its newest, the one with the greatest request id. No soft edge leads from a node to itself.
namespace lockgraph::graph {

struct Victim {
  TxnId node = 0;
  // A shortest cycle of hard edges among those spared, starting with the victim's wait.
  std::vector<WaitEdge> cycle;
  // Where that passes through semaphores, the edges that keep their other holders from finishing.
  std::vector<WaitEdge> knot;
};

// Goes from the most favoured node to the least, and picks one only where it closes a deadlock
// of hard edges among those spared.
std::vector<Victim> ChooseVictims(std::span<const Queue> queues, VictimPolicy policy);

struct NewOrder {
  std::size_t queue = 0;
  // All of that queue's waiters, front first.
  std::vector<RequestId> waiters;
};

// The queues to reorder so that no cycle is left, given all of a site's queues and no hard cycle.
// Keeps the hard edges and each soft edge that closes no cycle, and sorts the queues by that graph.
std::vector<NewOrder> Reorder(std::span<const Queue> queues);

// A group of nodes that waits on itself.
struct Group {
  std::vector<TxnId> members;
  // Enough to break every hard cycle, and none that could be spared. The least favoured is last.
  std::vector<TxnId> victims;
  // The last of those, or 0 where the group has no hard cycle.
  TxnId victim = 0;
  // A shortest cycle through the victim, or else through the first member, starting there.
  std::vector<TxnId> path;
};

// Soft edges count. Members are in order of age, and groups in order of their first member.
std::vector<Group> FindGroups(std::span<const Queue> queues, VictimPolicy policy);

struct Cycles {
  // A shortest cycle through some member of each group.
  std::vector<std::vector<WaitEdge>> one_per_group;
  // For each of those, as a victim's.
  std::vector<std::vector<WaitEdge>> knots;
  // False where the groups have no edges but these, so that breaking them leaves no cycle.
  bool tangled = false;
};

// Soft edges count.
Cycles FindCycles(std::span<const Queue> queues);

struct Arc {
  std::size_t waiter = 0;
  std::size_t blocker = 0;
};

// The same for a plain graph of the nodes 0 to count - 1. A greater node is younger, and is spared
// later.
std::vector<Group> FindGroups(std::size_t count, std::span<const Arc> arcs);

}  // namespace lockgraph::graph
