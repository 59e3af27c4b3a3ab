#include <algorithm>
#include <cmath>

#include "managers/ours.h"
#include "workloads/bank.h"
#include "workloads/goals.h"
#include "workloads/pairs.h"
#include "workloads/reader.h"
#include "workloads/ring.h"
#include "workloads/turns.h"

namespace lockgraph::bench {
namespace {

constexpr auto kPeerParts = std::to_array<std::string_view>(
    {"pair", "held", "hot", "apart", "bank", "ring", "long-ring", "reader"});

constexpr std::string_view kOursInTurns = "lockgraph, turn_ms";

// A goal for our rate over Berkeley DB's on one hot name, by the number of processes.
const std::map<int, double> kHotGoals = {{2, 10}, {8, 3}, {64, 1}};

template <typename Result, typename Figure>
double MedianOf(const std::vector<Result>& results, Figure figure) {
  std::vector<double> values;
  values.reserve(results.size());
  for (const Result& result : results) values.push_back(std::invoke(figure, result));
  return Median(values);
}

// The figure in the newest row that begins with the manager's name. NaN where there is none.
double FigureOf(const Table& table, std::string_view manager, std::string_view column) {
  for (auto row = table.rows.rbegin(); row != table.rows.rend(); ++row) {
    if (row->front().Text() == manager) return row->at(table.Column(column)).Number();
  }
  return NAN;
}

double OursOverBerkeley(const Table& table, std::string_view column) {
  return FigureOf(table, kOurs, column) / FigureOf(table, kBerkeley, column);
}

Chart BarsByManager(const char* title, const char* value, const char* across) {
  return {Chart::Kind::kBars, title, "manager", value, across};
}

class Peers : public Command {
  std::vector<Option> Options() override {
    return {
        WordOption("--parts", "What to measure", parts_, kPeerParts),
        WordOption("--peers", "Whom to measure beside us", peers_, kPeerWords),
        NumberOption("--rounds", "Interleaved rounds", rounds_, 1, 1000),
        NumberOption("--seconds", "Time for each in a round", seconds_, 0.01, 60),
        NumberOption("--held", "Idle locks in the parts held and reader", held_, 1, 4'000'000),
        NumberOption("--hot", "Processes on the hot name", hot_, 2, 256),
        NumberOption("--turn-ms", "A further row for the hot name with this turn_ms, unless 0",
                     turn_ms_, 0, 100),
        NumberOption("--accounts", "Levels of contention in the bank", accounts_, 4, 1'000'000),
        NumberOption("--rings", "Processes in a ring", rings_, 2, 256),
        NumberOption("--long-ring", "Transactions in the longer of two named rings", long_ring_, 20,
                     1'000'000),
    };
  }

  void Run(Report& report) override {
    report_ = &report;
    std::vector<std::string> names = peers_;
    names.insert(names.end(), {std::string(kFloor), std::string(kOurs)});
    const auto lockers = static_cast<std::size_t>(
        std::max({kBankProcesses, *std::max_element(hot_.begin(), hot_.end()),
                  *std::max_element(rings_.begin(), rings_.end())}));
    Progress("peers: starting");
    contenders_ = StartContenders(names, {lockers, 4 * lockers}, report);

    for (const std::string& part : parts_) {
      if (part == "pair") report.tables.push_back(Uncontended());
      if (part == "held") report.tables.push_back(AmongHeldLocks());
      if (part == "hot") report.tables.push_back(HotName());
      if (part == "apart") report.tables.push_back(DifferentNames());
      if (part == "bank") report.tables.push_back(Transfers());
      if (part == "ring") report.tables.push_back(Rings());
      if (part == "long-ring") report.tables.push_back(LongRings());
      if (part == "reader") report.tables.push_back(BesideReader());
    }
    goals_.AddTo(report);
    contenders_.clear();
  }

  // Measures all that lock, in interleaved rounds, and hands each one's results to `row`.
  template <typename Measure, typename Row>
  void ForEachManager(const std::string& label, Measure measure, Row row) {
    const auto locking = std::span(contenders_).subspan(1);  // The first is the floor.
    std::vector<std::vector<std::invoke_result_t<Measure, Contender&>>> results(locking.size());
    Interleave(label, rounds_, locking.size(),
               [&](std::size_t index) { results[index].push_back(measure(locking[index])); });
    for (std::size_t index = 0; index < locking.size(); ++index) {
      row(locking[index], results[index]);
    }
  }

  // Short slices, many of them: a pair needs no time to reach a steady state.
  [[nodiscard]] Pairs PairRounds(int held) const {
    return {.held = held, .rounds = 10 * rounds_, .seconds = seconds_ / 10};
  }

  Table Uncontended() {
    Table table = MeasurePairs(PairRounds(0), contenders_);
    goals_.AtMost("pair: time over the floor's", FigureOf(table, kOurs, "times_floor"), 1.3);
    goals_.AtMost("pair: time over Berkeley DB's", OursOverBerkeley(table, "pair_ns"), 1);
    return table;
  }

  Table AmongHeldLocks() {
    const Pairs pairs = PairRounds(held_);
    std::vector<std::string> names;
    for (const Contender& contender : contenders_) {
      if (contender.reached_by.ends_with("SQL functions")) names.push_back(contender.name);
    }
    Table table = MeasurePairs(pairs, StartContenders(names, pairs.capacity(), *report_));
    goals_.AtMost(Concat("pair, ", Cell(held_).Text(), " held: time over the floor's"),
                  FigureOf(table, kOurs, "times_floor"), 2);
    return table;
  }

  TurnsResult AuditedTurns(const Contender& contender, int processes, bool same_name) {
    const TurnsResult result =
        RunTurns({static_cast<std::size_t>(processes), same_name, seconds_}, *contender.manager);
    if (result.overlaps != 0) {
      report_->failures.push_back(Concat(contender.name, " let two hold one name at once"));
    }
    return result;
  }

  Table HotName() {
    Table table{"hot",
                "One hot name",
                {"manager", "processes", "grants_per_s", "handovers_per_s", "least_share"}};
    table.charts = {
        BarsByManager("Grants a second; higher is better", "grants_per_s", "processes"),
        BarsByManager("Of those, handed to another process", "handovers_per_s", "processes")};
    if (turn_ms_ > 0) {
      auto ours = std::make_unique<Ours>();
      ours->set_turn_ms(turn_ms_);
      contenders_.push_back({std::string(kOursInTurns), "SQL functions", std::move(ours)});
    }
    for (const int processes : hot_) {
      const std::string label = Concat("hot name, ", processes, " processes");
      ForEachManager(
          label, [&](Contender& contender) { return AuditedTurns(contender, processes, true); },
          [&](const Contender& contender, const auto& results) {
            table.rows.push_back({contender.name, processes,
                                  MedianOf(results, &TurnsResult::grants_per_second),
                                  MedianOf(results, &TurnsResult::handovers_per_second),
                                  MedianOf(results, &TurnsResult::least_share)});
          });
      if (!kHotGoals.contains(processes)) continue;
      goals_.AtLeast(label + ": rate over Berkeley DB's", OursOverBerkeley(table, "grants_per_s"),
                     kHotGoals.at(processes));
      goals_.AtLeast("the same, with turn_ms",
                     FigureOf(table, kOursInTurns, "grants_per_s") /
                         FigureOf(table, kBerkeley, "grants_per_s"),
                     kHotGoals.at(processes));
      goals_.AtLeast("the same, least share", FigureOf(table, kOursInTurns, "least_share"), 0.9);
    }
    if (turn_ms_ > 0) contenders_.pop_back();
    return table;
  }

  Table DifferentNames() {
    using Rates = std::pair<double, double>;
    Table table{"apart",
                "One process, and two on different names",
                {"manager", "one_per_s", "two_per_s", "speedup"}};
    table.charts = {BarsByManager("Rate of two over one; higher is better", "speedup", "")};
    ForEachManager(
        "different names",
        [&](Contender& contender) {
          return Rates{AuditedTurns(contender, 1, false).grants_per_second,
                       AuditedTurns(contender, 2, false).grants_per_second};
        },
        [&](const Contender& contender, const auto& results) {
          const double one = MedianOf(results, &Rates::first);
          const double two = MedianOf(results, &Rates::second);
          table.rows.push_back({contender.name, one, two, two / one});
        });
    goals_.AtLeast("different names: two processes over one", FigureOf(table, kOurs, "speedup"),
                   1.8);
    return table;
  }

  Table Transfers() {
    Bank bank{.processes = kBankProcesses, .seconds = seconds_};
    Table table{"bank",
                Concat("Bank transfers: processes ", bank.processes, ", locks ", bank.locks),
                {"manager", "accounts", "order", "commits_per_s", "aborts_per_100", "p99_us"}};
    table.charts = {
        BarsByManager("Commits a second; higher is better", "commits_per_s", "accounts")};
    for (const int accounts : accounts_) {
      bank.accounts = accounts;
      const std::string label = Concat("bank, ", Cell(accounts).Text(), " accounts");
      ForEachManager(
          label, [&](Contender& contender) { return RunBank(bank, *contender.manager); },
          [&](const Contender& contender, const auto& results) {
            BankTally tally;
            for (const BankResult& result : results) {
              result.Audit("under " + contender.name, *report_);
              tally.Merge(result.tally);
            }
            table.rows.push_back({contender.name, accounts,
                                  contender.manager->FindsDeadlocks() ? "random" : "sorted",
                                  MedianOf(results, &BankResult::CommitsPerSecond),
                                  tally.AbortsPer100(), tally.latency.Microseconds(0.99)});
          });
      goals_.AtLeast(label + ": commits over Berkeley DB's",
                     OursOverBerkeley(table, "commits_per_s"), accounts >= 10'000 ? 2.5 : 2);
    }
    return table;
  }

  Table Rings() {
    Table table{"ring",
                "A ring of blocked processes, from its last request to the victim's error",
                {"manager", "members", "resolve_us", "victims"}};
    table.charts = {BarsByManager("Microseconds; lower is better", "resolve_us", "members")};
    for (const int members : rings_) {
      const std::string label = Concat("ring of ", members);
      const auto repeats = static_cast<std::size_t>(std::max(3.0, seconds_ * 200 / members));
      ForEachManager(
          label,
          [&](Contender& contender) {
            if (!contender.manager->FindsDeadlocks()) return RingResult{NAN, NAN};
            return MedianRing(
                RunRings(static_cast<std::size_t>(members), repeats, *contender.manager));
          },
          [&](const Contender& contender, const auto& results) {
            if (!contender.manager->FindsDeadlocks()) return;
            const RingResult median = MedianRing(results);
            if (median.victims == 0) {
              report_->failures.push_back(Concat(contender.name, " chose no victim in a ", label));
            }
            table.rows.push_back(
                {contender.name, members, median.microseconds, std::lround(median.victims)});
          });
      goals_.AtMost(label + ": time over Berkeley DB's", OursOverBerkeley(table, "resolve_us"), 1);
    }
    return table;
  }

  static RingResult MedianRing(const std::vector<RingResult>& results) {
    return {MedianOf(results, &RingResult::microseconds), MedianOf(results, &RingResult::victims)};
  }

  Table LongRings() {
    const std::array members = {long_ring_ / 10, long_ring_};
    const auto microseconds = InterleavedMedians("long rings", rounds_, 2, [&](std::size_t index) {
      const RingResult result = RunNamedRing(static_cast<std::size_t>(members.at(index)));
      if (result.victims != 1) {
        report_->failures.push_back(Concat("a ring of ", members.at(index), " cost ",
                                           std::lround(result.victims), " victims"));
      }
      return result.microseconds;
    });
    goals_.AtMost(Concat("ring of ", Cell(members[1]).Text(), ": time over a ring of ",
                         Cell(members[0]).Text()),
                  microseconds[1] / microseconds[0], 15);
    return {"long_ring",
            "A ring of named transactions: the request that closes it",
            {"members", "resolve_us"},
            {{members[0], microseconds[0]}, {members[1], microseconds[1]}}};
  }

  Table BesideReader() {
    const ReaderResult result = RunReader({held_, 2 * rounds_, seconds_});
    const double cost = 100 * (1 - result.pairs_per_second_read / result.pairs_per_second_unread);
    goals_.AtMost("reader of lock_waits: cost to the workers, percent", cost, 10);
    return {"reader",
            Concat("Beside a reader of lock_waits, with ", Cell(held_).Text(), " idle locks"),
            {"unread_pairs_per_s", "read_pairs_per_s", "cost_pct", "reads_per_s"},
            {{result.pairs_per_second_unread, result.pairs_per_second_read, cost,
              result.reads_per_second}}};
  }

  static constexpr int kBankProcesses = 4;

  std::vector<std::string> parts_{kPeerParts.begin(), kPeerParts.end()};
  std::vector<std::string> peers_{kPeerWords.begin(), kPeerWords.end()};
  int rounds_ = 5;
  double seconds_ = 0.2;
  int held_ = 1'000'000;
  std::vector<int> hot_ = {2, 8, 64};
  double turn_ms_ = 0.2;
  std::vector<int> accounts_ = {10'000, 16};
  std::vector<int> rings_ = {2, 100};
  int long_ring_ = 10'000;

  Report* report_ = nullptr;
  std::vector<Contender> contenders_;
  Goals goals_{"ratios", "lockgraph's ratios"};
};

const Registration<Peers> kPeers("peers", "lockgraph beside other lock managers");

}  // namespace
}  // namespace lockgraph::bench
