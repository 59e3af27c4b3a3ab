#include <algorithm>
#include <array>
#include <atomic>
#include <random>

#include "core/text.h"
#include "harness/command.h"
#include "harness/timing.h"
#include "harness/workers.h"
#include "managers/ours.h"

namespace lockgraph::bench {
namespace {

constexpr auto kConflictGraphs = std::to_array<std::string_view>({"ring", "complete", "random"});
constexpr auto kDiningMethods = std::to_array<std::string_view>({"philosophers", "ordered-locks"});

// Each one's neighbours, in rising order.
using Conflicts = std::vector<std::vector<std::size_t>>;

// In the random graph each has four neighbours on average.
Conflicts MakeConflicts(std::string_view graph, std::size_t count, int seed) {
  std::mt19937_64 random(static_cast<std::uint64_t>(seed));
  Conflicts conflicts(count);
  for (std::size_t a = 0; a < count; ++a) {
    for (std::size_t b = a + 1; b < count; ++b) {
      if (graph == "ring" && b != a + 1 && b - a != count - 1) continue;
      if (graph == "random" && random() % (count - 1) >= 4) continue;
      conflicts[a].push_back(b);
      conflicts[b].push_back(a);
    }
  }
  return conflicts;
}

void SetTable(const Connection& connection, const Conflicts& conflicts) {
  Statement seat(connection, "SELECT dining_seat(?)");
  Statement conflict(connection, "SELECT dining_conflict(?, ?)");
  for (std::size_t a = 0; a < conflicts.size(); ++a) {
    seat.Run(a);
    for (const std::size_t b : conflicts[a]) {
      if (b < a) conflict.Run(b, a);
    }
  }
}

// One worker's way to exclude its neighbours: its philosopher, or a lock for each of its edges.
class Guest {
 public:
  Guest(const std::string& database, const Conflicts& conflicts, std::size_t self, bool by_locks)
      : connection_(database), self_(self), by_locks_(by_locks) {
    connection_.Execute("SELECT lock_self()");
    for (const std::size_t other : conflicts[self]) {
      edges_.push_back(Concat(std::min(self, other), "-", std::max(self, other)));
    }
  }

  void Begin() {
    if (by_locks_) {
      for (const std::string& edge : edges_) acquire_.Run(edge);
    } else if (request_.Text(self_) != "eating") {
      wait_.Run(self_);
    }
  }
  void End() { by_locks_ ? release_all_.Run() : release_.Run(self_); }

 private:
  Connection connection_;
  std::size_t self_;
  bool by_locks_;
  std::vector<std::string> edges_;
  Statement acquire_{connection_, "SELECT lock_acquire(?)"};
  Statement release_all_{connection_, "SELECT lock_release_all()"};
  Statement request_{connection_, "SELECT dining_request(?)"};
  Statement wait_{connection_, "SELECT dining_wait(?)"};
  Statement release_{connection_, "SELECT dining_release(?)"};
};

struct alignas(128) Plate {
  std::atomic<bool> in_use;
  std::int64_t meals;
  std::int64_t meals_in_time;
  std::int64_t overlaps;
};

// One method on one graph, over all rounds.
struct DinnerRecord {
  std::vector<double> meals_per_second;
  std::vector<double> fewest_share;
  std::vector<double> most_share;
  std::int64_t meals = 0;
  std::int64_t messages = 0;
  std::int64_t overlaps = 0;
};

class Dining : public Command {
  std::vector<Option> Options() override {
    return {
        WordOption("--graph", "Conflict graphs", graphs_, kConflictGraphs),
        NumberOption("--philosophers", "Sizes, with a process for each", sizes_, 2, 1000),
        NumberOption("--eat-us", "Length of a meal", eat_us_, 0, 100'000),
        NumberOption("--seed", "For the random graph", seed_, 0, 1'000'000'000),
        NumberOption("--rounds", "Interleaved rounds", rounds_, 1, 1000),
        NumberOption("--seconds", "Time for each in a round", seconds_, 0.01, 600),
    };
  }

  void Run(Report& report) override {
    for (const std::string& graph : graphs_) report.tables.push_back(MeasureGraph(graph, report));
    report.tables.push_back(CountMessages());
    report.notes.emplace_back("A share is a worker's meals over the mean, so 1 is even.");
    report.notes.emplace_back(
        "A worker that waits for a core between meals is not hungry, so with far more workers than "
        "cores the shares need a long --seconds.");
  }

  Table MeasureGraph(const std::string& graph, Report& report) const {
    Table table = {
        graph,
        Concat("Everyone asks again at once, on a ", graph, " graph"),
        {"philosophers", "method", "meals_per_s", "messages_per_meal", "fewest_share", "most_share",
         "overlaps"},
        {},
        {{Chart::Kind::kLines, "Meals a second", "method", "meals_per_s", "philosophers"}}};
    for (const int size : sizes_) {
      const Conflicts conflicts = MakeConflicts(graph, static_cast<std::size_t>(size), seed_);
      std::array<DinnerRecord, kDiningMethods.size()> records;
      Interleave(Concat(graph, " of ", size), rounds_, records.size(),
                 [&](std::size_t method) { Dine(conflicts, method == 1, records.at(method)); });
      for (std::size_t method = 0; method < records.size(); ++method) {
        const DinnerRecord& it = records.at(method);
        const Cell messages = static_cast<double>(it.messages) / static_cast<double>(it.meals);
        table.rows.push_back({size, kDiningMethods.at(method), Median(it.meals_per_second),
                              method == 0 ? messages : Cell(), Median(it.fewest_share),
                              Median(it.most_share), it.overlaps});
        if (it.overlaps == 0) continue;
        report.failures.push_back(Concat("neighbours ate together on a ", graph, " graph of ", size,
                                         " with ", kDiningMethods.at(method)));
      }
    }
    return table;
  }

  void Dine(const Conflicts& conflicts, bool by_locks, DinnerRecord& record) const {
    const Ours ours;
    if (!by_locks) SetTable(ours.keeper(), conflicts);
    // The first lock in a space waits for the disk.
    if (by_locks) ours.keeper().Execute("SELECT lock_acquire('first'), lock_release_all()");
    const Shared<Plate> plates(conflicts.size());
    const double seconds = RunWorkers({conflicts.size(), seconds_}, [&](const Worker& worker) {
      Guest guest(ours.database(), conflicts, worker.index(), by_locks);
      Plate& plate = plates[worker.index()];
      worker.Start();
      while (worker.Running()) {
        guest.Begin();
        plate.in_use = true;
        for (const std::int64_t until_ns = NowNs() + std::int64_t{eat_us_} * 1000;
             NowNs() < until_ns;) {
        }
        for (const std::size_t other : conflicts[worker.index()]) {
          plate.overlaps += plates[other].in_use ? 1 : 0;
        }
        plate.in_use = false;
        guest.End();
        ++plate.meals;
        plate.meals_in_time += worker.Running() ? 1 : 0;
      }
    });

    double in_time = 0;
    for (const Plate& plate : plates) {
      in_time += static_cast<double>(plate.meals_in_time);
      record.meals += plate.meals;
      record.overlaps += plate.overlaps;
    }
    record.messages += ours.keeper().Stat("messages");
    record.meals_per_second.push_back(in_time / seconds);
    if (in_time == 0) return;
    const auto [fewest, most] = std::ranges::minmax_element(plates, {}, &Plate::meals_in_time);
    const double mean = in_time / static_cast<double>(conflicts.size());
    record.fewest_share.push_back(static_cast<double>(fewest->meals_in_time) / mean);
    record.most_share.push_back(static_cast<double>(most->meals_in_time) / mean);
  }

  [[nodiscard]] Table CountMessages() const {
    Table table = {"messages",
                   "Messages for a meal on a complete graph, where a few take turns",
                   {"philosophers", "first_meal", "repeat_meal", "two_contenders",
                    "four_contenders", "all_contenders"}};
    for (const int size : sizes_) {
      const Ours ours;
      const Connection& db = ours.keeper();
      SetTable(db, MakeConflicts("complete", static_cast<std::size_t>(size), seed_));
      // The last few eat once each.
      const auto round = [&](int contenders) {
        const std::int64_t before = db.Stat("messages");
        for (int who = size - contenders; who < size; ++who) {
          db.Integer("SELECT dining_request(?1), dining_release(?1)", who);
        }
        return (db.Stat("messages") - before) / contenders;
      };
      std::vector<Cell> row = {size, round(1), round(1)};
      for (const int contenders : {2, 4, size}) {
        if (contenders > size) {
          row.emplace_back();
          continue;
        }
        round(contenders);
        row.emplace_back(round(contenders));
      }
      table.rows.push_back(std::move(row));
    }
    return table;
  }

  std::vector<std::string> graphs_{kConflictGraphs.begin(), kConflictGraphs.end()};
  std::vector<int> sizes_ = {6, 20, 60, 200};
  int eat_us_ = 5;
  int seed_ = 1;
  int rounds_ = 3;
  double seconds_ = 0.5;
};

const Registration<Dining> kDining("dining", "Philosophers beside locks taken in order");

}  // namespace
}  // namespace lockgraph::bench
