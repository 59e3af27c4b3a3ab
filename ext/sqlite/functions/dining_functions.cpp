// Conflict graphs: the dining_* functions and tables.

#include "dining/dining.h"
#include "graph/dot.h"
#include "lock/session.h"
#include "sqlite/binding/features.h"

namespace lockgraph::sqlite {
namespace {

using dining::ForkPlace;

std::string_view PhilosopherArgument(Call& call, std::size_t index = 0) {
  return call.Name(index, dining::kMaxFullPhilosopherBytes);
}

void DiningSeat(Call& call) {
  const std::string_view name = call.Name(0, kMaxLabelBytes);
  call.Return(dining::SeatPhilosopher(call.session(), name, call.Site(1)) ? 1 : 0);
}

void DiningConflict(Call& call) {
  const std::string_view first = PhilosopherArgument(call);
  call.Return(dining::AddConflict(call.session(), first, PhilosopherArgument(call, 1)) ? 1 : 0);
}

void DiningRequest(Call& call) {
  call.Return(Word(dining::RequestMeal(call.session(), PhilosopherArgument(call))));
}

void DiningWait(Call& call) {
  const std::string_view name = PhilosopherArgument(call);
  const std::int64_t timeout_ns = call.Timeout(1, call.connection().timeout_ns);
  call.Return(Word(dining::AwaitMeal(call.session(), name, timeout_ns)));
}

template <void (*kAct)(Session&, std::string_view)>
void ActOnPhilosopher(Call& call) {
  kAct(call.session(), PhilosopherArgument(call));
  call.Return(1);
}

std::string_view FillColour(Appetite appetite) {
  if (appetite == Appetite::kThinking) return "white";
  return appetite == Appetite::kHungry ? "gold" : "palegreen";
}

// An arrow points at the one that must yield: the holder of a dirty fork, or the other one.
void DiningDot(Call& call) {
  const dining::DiningSnapshot snapshot = dining::ReadDining(call.session(), std::nullopt, true);
  std::string out = "digraph dining {\n  node [style=filled];\n";
  for (const auto& [name, site, diner] : snapshot.philosophers) {
    const std::string label =
        Concat(name, site == "local" ? "" : " @ " + site, " (", Word(diner.appetite), ")");
    out += Concat("  ", graph::DotString(name), " [label=", graph::DotString(label),
                  ", fillcolor=", FillColour(diner.appetite), "];\n");
  }
  for (const dining::ForkRow& fork : snapshot.forks) {
    if (fork.place >= ForkPlace::kOtherHost) {
      const std::string label = fork.place == ForkPlace::kNotLaid
                                    ? "not laid"
                                    : "with " + (fork.with_a ? fork.a : fork.b);
      out += Concat("  ", graph::DotString(fork.a), " -> ", graph::DotString(fork.b),
                    " [label=", graph::DotString(label), ", dir=none, style=dotted];\n");
      continue;
    }
    const bool in_flight = fork.place == ForkPlace::kOnItsWay;
    const bool a_yields = fork.with_a == fork.dirty;
    const std::string label =
        Concat(fork.dirty ? "dirty" : "clean", in_flight ? ", on its way to " : ", with ",
               fork.with_a ? fork.a : fork.b, fork.requested ? ", requested" : "");
    out += Concat("  ", graph::DotString(a_yields ? fork.b : fork.a), " -> ",
                  graph::DotString(a_yields ? fork.a : fork.b), " [label=", graph::DotString(label),
                  in_flight ? ", style=dashed" : "", "];\n");
  }
  call.Return(out + "}\n");
}

// Rows whose last cell is their identity.
class DiningRows : public Rows {
 public:
  bool Next() override { return ++passed_ <= rows.size(); }
  [[nodiscard]] Cell Get(int column) const override {
    return rows[passed_ - 1].at(static_cast<std::size_t>(column));
  }
  [[nodiscard]] std::optional<std::int64_t> Identity() const override {
    return std::get<std::int64_t>(rows[passed_ - 1].back());
  }

  std::vector<std::vector<Cell>> rows;

 private:
  std::size_t passed_ = 0;
};

dining::DiningSnapshot ScanDining(const Scan& scan, bool with_forks) {
  const auto name = scan.key_column != kNoColumn ? std::optional(scan.key) : std::nullopt;
  return dining::ReadDining(scan.connection.session(), name, with_forks);
}

std::unique_ptr<Rows> ReadPhilosophers(const Scan& scan) {
  auto found = std::make_unique<DiningRows>();
  for (const auto& [name, site, diner] : ScanDining(scan, false).philosophers) {
    found->rows.push_back(
        {name, site, std::string(Word(diner.appetite)), diner.meals, diner.rank.seat});
  }
  return found;
}

std::unique_ptr<Rows> ReadForks(const Scan& scan) {
  auto found = std::make_unique<DiningRows>();
  for (const dining::ForkRow& fork : ScanDining(scan, true).forks) {
    const bool held = fork.place == ForkPlace::kHeld || fork.place == ForkPlace::kOtherHost;
    const auto flag = [&](bool value) {
      return fork.place < ForkPlace::kOtherHost ? Cell(std::int64_t{value}) : Cell();
    };
    found->rows.push_back({fork.a, fork.b, held ? Cell(fork.with_a ? fork.a : fork.b) : Cell(),
                           flag(fork.dirty), flag(fork.requested), fork.edge});
  }
  return found;
}

constexpr auto kDiningFunctions = std::to_array<Function>({
    {"dining_seat(philosopher, site)", 1, DiningSeat},
    {"dining_conflict(a, b)", 2, DiningConflict},
    {"dining_request(philosopher)", 1, DiningRequest},
    {"dining_wait(philosopher, timeout_ms)", 1, DiningWait},
    {"dining_release(philosopher)", 1, ActOnPhilosopher<dining::ReleaseMeal>},
    {"dining_leave(philosopher)", 1, ActOnPhilosopher<dining::LeaveTable>},
    {"dining_dot()", 0, DiningDot, true},
});

constexpr auto kDiningTables = std::to_array<Table>({
    {.name = "dining_philosophers",
     .columns = "philosopher TEXT, site TEXT, state TEXT, meals INTEGER",
     .read = ReadPhilosophers,
     .keys = {0, kNoColumn, kNoColumn}},
    {.name = "dining_forks",
     .columns = "a TEXT, b TEXT, holder TEXT, dirty INTEGER, requested INTEGER",
     .read = ReadForks,
     .keys = {0, 1, 2}},
});

}  // namespace

std::span<const Function> DiningFunctions() { return kDiningFunctions; }
std::span<const Table> DiningTables() { return kDiningTables; }

}  // namespace lockgraph::sqlite
