#include "graph/dot.h"

#include <array>
#include <map>
#include <set>
#include <utility>

#include "core/text.h"
#include "graph/resolve.h"

namespace lockgraph::graph {

void ForEachDrawnEdge(const Queue& queue, bool hard, const EdgeVisitor& visit) {
  std::array<std::vector<const QueueEntry*>, kModeCount> blockers;
  if (hard) {
    for (const QueueEntry& holder : queue.holders) blockers[Index(holder.mode)].push_back(&holder);
  }
  for (const QueueEntry& waiter : queue.waiters) {
    for (std::size_t mode = 0; mode < kModeCount; ++mode) {
      if (!Conflicts(waiter.mode, static_cast<Mode>(mode))) continue;
      for (const QueueEntry* blocker : blockers[mode]) {
        if (Blocks(*blocker, waiter)) visit(waiter, *blocker);
      }
    }
    if (hard) continue;
    if (waiter.mode >= Mode::kX) blockers = {};
    blockers[Index(waiter.mode)].push_back(&waiter);
  }
}

std::string DotString(std::string_view text) {
  std::string out = "\"";
  for (const char letter : Printable(text)) {
    if (letter == '"' || letter == '\\') out += '\\';
    out += letter;
    // Graphviz expands HTML entities even in plain labels.
    if (letter == '&') out += "amp;";
  }
  return out + '"';
}

std::string DotNode(std::string_view name, bool on_cycle, bool victim) {
  return Concat("  ", DotString(name), " [label=", DotString(name), on_cycle ? ", color=red" : "",
                victim ? ", style=filled, fillcolor=pink, xlabel=victim" : "", "];\n");
}

std::string WaitGraphDot(std::span<const Queue> queues, VictimPolicy policy, const Names& names) {
  std::map<TxnId, TxnId> group_of;
  for (const Group& group : FindGroups(queues, policy)) {
    for (const TxnId member : group.members) group_of[member] = group.members.front();
  }
  std::set<TxnId> victims;
  for (const Victim& victim : ChooseVictims(queues, policy)) victims.insert(victim.node);

  std::set<TxnId> nodes;
  std::string edges;
  for (const Queue& queue : queues) {
    const std::string site = queue.site == kLocalSite ? "" : " @ " + names.site(queue.site);
    for (const bool hard : {true, false}) {
      ForEachDrawnEdge(queue, hard, [&](const QueueEntry& waiter, const QueueEntry& blocker) {
        nodes.insert({waiter.node, blocker.node});
        const bool on_cycle = group_of.contains(waiter.node) && group_of.contains(blocker.node) &&
                              group_of[waiter.node] == group_of[blocker.node];
        edges += Concat(
            "  ", DotString(names.node(waiter.node)), " -> ", DotString(names.node(blocker.node)),
            " [label=", DotString(Concat(queue.name, site, " (", Word(waiter.mode), ")")),
            hard ? "" : ", style=dashed", on_cycle ? ", color=red" : "", "];\n");
      });
    }
  }

  std::string out(kDotStart);
  for (const TxnId node : nodes) {
    out += DotNode(names.node(node), group_of.contains(node), victims.contains(node));
  }
  return out + edges + "}\n";
}

}  // namespace lockgraph::graph
