#pragma once

#include <functional>
#include <span>
#include <string>
#include <string_view>

#include "core/policy.h"
#include "core/queue.h"

namespace lockgraph::graph {

// Any bytes as a quoted Graphviz string that shows them as plain text.
std::string DotString(std::string_view text);

constexpr std::string_view kDotStart = "digraph waits {\n  rankdir=LR;\n  node [shape=box];\n";
std::string DotNode(std::string_view name, bool on_cycle, bool victim);

// Visits each waiter's blockers in one list: the holders, or the waiters ahead. An X waiter waits
// for all before it, so those behind it are drawn no further forward than that.
using EdgeVisitor = std::function<void(const QueueEntry& waiter, const QueueEntry& blocker)>;
void ForEachDrawnEdge(const Queue& queue, bool hard, const EdgeVisitor& visit);

struct Names {
  std::function<std::string(TxnId)> node;
  std::function<std::string(SiteId)> site;
};

// The wait-for graph, with soft edges dashed, and cycles and their victims marked.
std::string WaitGraphDot(std::span<const Queue> queues, VictimPolicy policy, const Names& names);

}  // namespace lockgraph::graph
