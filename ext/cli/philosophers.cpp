#include "philosophers.h"

#include <map>

#include "blocking_tree.h"

namespace lockgraph::cli {
namespace {

constexpr std::size_t kPhilosophersShown = 20;
constexpr std::size_t kNeighboursShown = 5;

// For each philosopher, the neighbours whose forks it does not have.
std::map<std::string, std::vector<std::string>> LackedForks(const dining::DiningSnapshot& dining) {
  std::map<std::string, std::vector<std::string>> lacked;
  for (const dining::ForkRow& fork : dining.forks) {
    const bool held =
        fork.place == dining::ForkPlace::kHeld || fork.place == dining::ForkPlace::kOtherHost;
    if (!held || !fork.with_a) lacked[fork.a].push_back(fork.b);
    if (!held || fork.with_a) lacked[fork.b].push_back(fork.a);
  }
  return lacked;
}

std::string ListNeighbours(const std::vector<std::string>& names) {
  std::string text;
  for (std::size_t index = 0; index < std::min(names.size(), kNeighboursShown); ++index) {
    text += Concat(index > 0 ? ", " : "", Quote(names[index]));
  }
  if (names.size() <= kNeighboursShown) return text;
  return Concat(text, " and ", names.size() - kNeighboursShown, " more");
}

}  // namespace

std::string DescribePhilosophers(const dining::DiningSnapshot& dining) {
  if (dining.philosophers.empty()) return "";
  auto lacked = LackedForks(dining);
  std::string counts;
  std::string lines;
  std::size_t busy = 0;
  for (const Appetite appetite : {Appetite::kEating, Appetite::kHungry, Appetite::kThinking}) {
    std::size_t count = 0;
    for (const auto& [name, site, diner] : dining.philosophers) {
      if (diner.appetite != appetite) continue;
      ++count;
      if (appetite == Appetite::kThinking || ++busy > kPhilosophersShown) continue;
      lines += Concat("  ", DescribeName(name, site),
                      appetite == Appetite::kEating
                          ? "  eats"
                          : "  waits for forks from " + ListNeighbours(lacked[name]),
                      "\n");
    }
    counts += Concat(counts.empty() ? "" : ", ", count, " ", Word(appetite));
  }
  if (busy > kPhilosophersShown)
    lines += Concat("  and ", busy - kPhilosophersShown, " more, which --json lists\n");
  return Concat("\nPhilosophers: ", counts, "\n", lines);
}

void DrawPhilosophers(const dining::DiningSnapshot& dining, Drawing& drawing) {
  std::map<std::string_view, const dining::PhilosopherRow*> seats;
  for (const dining::PhilosopherRow& row : dining.philosophers) seats[row.name] = &row;
  std::map<std::string, std::size_t> places;
  // A neighbour on another host has no seat here.
  const auto place = [&](const std::string& name, const std::string& site) {
    const auto [entry, is_new] = places.try_emplace(name, drawing.nodes.size());
    if (!is_new) return entry->second;
    Drawing::Node& node = drawing.nodes.emplace_back(Drawing::Node{"philosopher:" + name, site});
    if (const auto seat = seats.find(name); seat != seats.end()) {
      node.site = seat->second->site;
      node.details.emplace_back(Word(seat->second->diner.appetite));
    }
    return entry->second;
  };
  auto lacked = LackedForks(dining);
  for (const auto& [name, site, diner] : dining.philosophers) {
    if (diner.appetite == Appetite::kThinking) continue;
    const std::size_t waiter = place(name, site);
    for (const std::string& neighbour : lacked[name]) {
      drawing.edges.push_back({waiter, place(neighbour, site), site, "fork"});
      drawing.title.clear();
    }
  }
}

}  // namespace lockgraph::cli
