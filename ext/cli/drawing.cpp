#include "drawing.h"

#include <map>
#include <set>
#include <unordered_map>

#include "blocking_tree.h"
#include "graph/dot.h"
#include "graph/resolve.h"
#include "sqlite/binding/json.h"

namespace lockgraph::cli {
namespace {

// Many readers and many writers of one name make their product in edges.
constexpr std::size_t kMostEdges = 100'000;
constexpr std::size_t kLabelLineCharacters = 28;
constexpr std::size_t kLabelLines = 4;
constexpr std::string_view kCycleStyle = R"(, color="#c62828", penwidth=2)";

// Adds edges between transactions by name, and their nodes as they come up.
class Sketch {
 public:
  Drawing::Edge& Connect(const std::string& waiter, const std::string& blocker,
                         const std::string& site, const std::string& name) {
    if (drawing.edges.size() == kMostEdges) {
      Fail(Cause::kLimit, "the graph has more than ", kMostEdges, " edges; see lockgraph status");
    }
    const Drawing::Edge edge = {Place(waiter, site), Place(blocker, site), site, name};
    drawing.nodes[edge.waiter].site = site;
    return drawing.edges.emplace_back(edge);
  }
  Drawing::Node* Find(const std::string& txn) {
    const auto found = places_.find(txn);
    return found != places_.end() ? &drawing.nodes[found->second] : nullptr;
  }
  std::size_t Place(const std::string& txn, const std::string& site) {
    const auto [entry, added] = places_.try_emplace(txn, drawing.nodes.size());
    if (added) drawing.nodes.push_back({txn, site});
    return entry->second;
  }

  Drawing drawing;

 private:
  std::unordered_map<std::string, std::size_t> places_;
};

// A quoted label with each text on lines of its own, wrapped, and cut where it is very long.
std::string DotLabel(const std::vector<std::string>& texts) {
  std::string label;
  for (const std::string& text : texts) {
    std::vector<std::string> lines;
    std::size_t characters = 0;
    for (const char byte : Printable(text)) {
      const bool starts_character = (static_cast<unsigned char>(byte) & 0xc0U) != 0x80U;
      if (starts_character && characters++ % kLabelLineCharacters == 0) lines.emplace_back();
      lines.back() += byte;
    }
    if (lines.size() > kLabelLines) {
      lines.resize(kLabelLines);
      lines.back() += "…";
    }
    for (const std::string& line : lines) {
      const std::string quoted = graph::DotString(line);
      label += Concat(label.empty() ? "" : "\\n", quoted.substr(1, quoted.size() - 2));
    }
  }
  return Concat("\"", label, "\"");
}

std::string DotNode(const Drawing::Node& node, std::size_t index) {
  std::vector<std::string> texts = {node.txn};
  texts.insert(texts.end(), node.details.begin(), node.details.end());
  if (node.victim) texts.emplace_back("(victim)");
  return Concat("    n", index, " [label=", DotLabel(texts), node.on_cycle ? kCycleStyle : "",
                node.victim ? R"(, fillcolor="#ffcdd2")" : "", "];\n");
}

std::string DotEdge(const Drawing& drawing, const Drawing::Edge& edge) {
  std::vector<std::string> texts = {edge.mode.empty() ? edge.name
                                                      : Concat(edge.name, " (", edge.mode, ")")};
  if (edge.site != drawing.nodes[edge.waiter].site) texts.push_back("at " + edge.site);
  return Concat("  n", edge.waiter, " -> n", edge.blocker, " [label=", DotLabel(texts),
                edge.hard ? "" : ", style=dashed", edge.on_cycle ? kCycleStyle : "", "];\n");
}

}  // namespace

Drawing DrawWaits(const space::Snapshot& snapshot) {
  std::unordered_map<TxnId, TxnId> group_of;
  for (const graph::Group& group : graph::FindGroups(snapshot.queues, snapshot.policy)) {
    for (const TxnId member : group.members) group_of[member] = group.members.front();
  }
  Sketch sketch;
  for (const Queue& queue : snapshot.queues) {
    // A blocker may hold several modes and wait ahead as well, and is still drawn once.
    std::set<std::pair<RequestId, TxnId>> drawn;
    for (const bool hard : {true, false}) {
      graph::ForEachDrawnEdge(queue, hard, [&](const auto& waiter, const auto& blocker) {
        if (!drawn.emplace(waiter.id, blocker.node).second) return;
        Drawing::Edge& edge =
            sketch.Connect(snapshot.txn_names.at(waiter.node), snapshot.txn_names.at(blocker.node),
                           snapshot.site_names.at(queue.site), queue.name);
        edge.mode = Word(waiter.mode);
        edge.hard = hard;
        edge.on_cycle = group_of.contains(waiter.node) && group_of.contains(blocker.node) &&
                        group_of[waiter.node] == group_of[blocker.node];
      });
    }
  }
  for (const space::TxnRow& txn : snapshot.txns) {
    Drawing::Node* node = sketch.Find(txn.name);
    if (node == nullptr) continue;
    node->on_cycle = group_of.contains(txn.id);
    if (txn.pid != 0) node->details.push_back(Concat(txn.program, ", pid ", txn.pid));
    if (!txn.label.empty()) node->details.push_back(txn.label);
  }
  for (const graph::Victim& victim : graph::ChooseVictims(snapshot.queues, snapshot.policy)) {
    sketch.Find(snapshot.txn_names.at(victim.node))->victim = true;
  }
  if (snapshot.queues.empty()) sketch.drawing.title = "Nobody is waiting";
  return std::move(sketch.drawing);
}

Drawing DrawDeadlock(const deadlock::Deadlock& deadlock) {
  // Prevention aborts for one wait, before there is any cycle.
  const bool cycle = IsDetector(deadlock.method);
  Sketch sketch;
  for (const deadlock::PathStep& step : deadlock.path.Steps()) {
    sketch.Connect(step.waiter, step.blocker, step.site, step.name).on_cycle = cycle;
  }
  for (Drawing::Node& node : sketch.drawing.nodes) {
    node.on_cycle = cycle;
    node.victim = node.txn == deadlock.victim;
  }
  sketch.drawing.title = Concat("Deadlock ", deadlock.id, cycle ? ", found by " : ", prevented by ",
                                Word(deadlock.method), " at ", sqlite::FormatTime(deadlock.at_us));
  return std::move(sketch.drawing);
}

Drawing DrawEvent(const Event& event) {
  const bool cycle = event.kind == EventKind::kDeadlock;
  Sketch sketch;
  for (const Event::Edge& edge : event.edges) {
    sketch.Connect(edge.waiter, edge.blocker, edge.site, edge.name).on_cycle = cycle;
  }
  sketch.Place(event.txn, event.site.empty() ? "local" : event.site);
  for (Drawing::Node& node : sketch.drawing.nodes) node.on_cycle = cycle;
  sketch.Find(event.txn)->victim =
      event.kind != EventKind::kTimeout && event.kind != EventKind::kLongWait;
  for (const Event::Party& party : event.parties) {
    Drawing::Node* node = sketch.Find(party.txn);
    if (node == nullptr) continue;
    if (party.pid != 0) node->details.push_back(Concat(party.program, ", pid ", party.pid));
    if (!party.label.empty()) node->details.push_back(party.label);
    if (!party.statement.empty()) node->details.push_back(Squeeze(party.statement));
  }
  sketch.drawing.title = Concat("Event ", event.id, ", ", Word(event.kind), " at ",
                                sqlite::FormatTime(event.at_us), event.abridged ? ", in part" : "");
  return std::move(sketch.drawing);
}

Drawing DrawDump(const dumps::Dump& dump) {
  const dumps::Marks marks(dump);
  Drawing drawing;
  for (std::size_t node = 0; node < dump.nodes.size(); ++node) {
    drawing.nodes.push_back({.txn = dump.nodes[node].name,
                             .on_cycle = marks.OnCycle(node),
                             .victim = marks.victim[node]});
  }
  for (const graph::Arc& arc : dump.arcs) {
    drawing.edges.push_back(
        {.waiter = arc.waiter, .blocker = arc.blocker, .on_cycle = marks.OnCycle(arc)});
  }
  if (dump.arcs.empty()) drawing.title = "Nobody is waiting";
  return drawing;
}

std::string AsDot(const Drawing& drawing) {
  std::map<std::string, std::string> nodes_at;
  for (std::size_t index = 0; index < drawing.nodes.size(); ++index) {
    nodes_at[drawing.nodes[index].site] += DotNode(drawing.nodes[index], index);
  }
  std::string out =
      Concat("digraph waits {\n",
             "  graph [rankdir=LR, nodesep=0.5, pad=0.2, fontname=Helvetica, fontsize=11, label=",
             graph::DotString(drawing.title), "];\n",
             "  node [shape=box, style=\"rounded,filled\", fillcolor=white, fontname=Helvetica, ",
             "fontsize=12, margin=\"0.2,0.08\"];\n", "  edge [fontname=Helvetica, fontsize=11];\n");
  int number = 0;
  for (const auto& [site, nodes] : nodes_at) {
    if (site.empty()) {
      out += nodes;
      continue;
    }
    out +=
        Concat("  subgraph cluster_", ++number, " {\n    graph [label=", DotLabel({"site " + site}),
               R"(, style="rounded,filled", color="#b0bec5", fillcolor="#eceff1"];)", "\n", nodes,
               "  }\n");
  }
  for (const Drawing::Edge& edge : drawing.edges) out += DotEdge(drawing, edge);
  return out + "}\n";
}

std::string AsJson(const Drawing& drawing) {
  using sqlite::Cell;
  using sqlite::JsonObject;
  const auto flag = [](bool value) { return sqlite::Json{value ? "true" : "false"}; };
  const auto text = [](const std::string& value) { return value.empty() ? Cell() : value; };
  const auto node = [&](const Drawing::Node& each) {
    return JsonObject({{"txn", each.txn},
                       {"site", text(each.site)},
                       {"on_cycle", flag(each.on_cycle)},
                       {"victim", flag(each.victim)}});
  };
  const auto edge = [&](const Drawing::Edge& each) {
    return JsonObject({{"waiter", drawing.nodes[each.waiter].txn},
                       {"blocker", drawing.nodes[each.blocker].txn},
                       {"site", text(each.site)},
                       {"name", text(each.name)},
                       {"mode", text(each.mode)},
                       {"kind", each.mode.empty() ? Cell()
                                : each.hard       ? "hard"
                                                  : "soft"},
                       {"on_cycle", flag(each.on_cycle)}});
  };
  return JsonObject({{"nodes", sqlite::JsonArray(drawing.nodes, node)},
                     {"edges", sqlite::JsonArray(drawing.edges, edge)}})
             .text +
         "\n";
}

}  // namespace lockgraph::cli
