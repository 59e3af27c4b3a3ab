#pragma once

#include <cstddef>
#include <string>
#include <vector>

#include "deadlock/history.h"
#include "dumps/dump.h"
#include "space/snapshot.h"

namespace lockgraph::cli {

// A wait-for graph as it is shown: the present one, a past deadlock, or a dump.
struct Drawing {
  struct Node {
    std::string txn;
    // Where it waits, or else where it is waited for.
    std::string site;
    // Its program, pid and label, a line for each that is known.
    std::vector<std::string> details;
    bool on_cycle = false;
    bool victim = false;
  };
  struct Edge {
    std::size_t waiter = 0;
    std::size_t blocker = 0;
    std::string site;
    std::string name;
    // Empty in a past deadlock.
    std::string mode;
    bool hard = true;
    bool on_cycle = false;
  };

  std::string title;
  std::vector<Node> nodes;
  std::vector<Edge> edges;
};

// The snapshot has its queues and its transactions.
Drawing DrawWaits(const space::Snapshot& snapshot);
Drawing DrawDeadlock(const deadlock::Deadlock& deadlock);
Drawing DrawEvent(const Event& event);
// It has no sites, names or modes.
Drawing DrawDump(const dumps::Dump& dump);

std::string AsDot(const Drawing& drawing);
std::string AsJson(const Drawing& drawing);

}  // namespace lockgraph::cli
