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

struct Names {
  std::function<std::string(TxnId)> node;
  std::function<std::string(SiteId)> site;
};

// The wait-for graph, with soft edges dashed, and cycles and their victims marked.
std::string WaitGraphDot(std::span<const Queue> queues, VictimPolicy policy, const Names& names);

}  // namespace lockgraph::graph
