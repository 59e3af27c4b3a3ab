#include <algorithm>

#include "core/limits.h"
#include "core/policy.h"
#include "managers/ours.h"
#include "workloads/bank.h"
#include "workloads/goals.h"

namespace lockgraph::bench {
namespace {

constexpr int kAccountsOfGoal = 16;

// One scheme at one level of contention, over all rounds.
struct SchemeRecord {
  Method method;
  int accounts;
  int collect_ms = 0;
  std::vector<double> commits_per_second;
  BankTally tally;
  std::int64_t deadlocks = 0;
  std::int64_t messages = 0;
  std::int64_t confirmations = 0;
  std::int64_t phantoms = 0;
  std::vector<double> resolve_us;

  void ReadSpace(const Connection& connection) {
    deadlocks += connection.Stat("deadlocks");
    messages += connection.Stat("messages");
    confirmations +=
        connection.Integer("SELECT sum(value) FROM lock_stats WHERE name GLOB 'messages.confirm*'");
    phantoms += connection.Stat("phantoms");
    Statement recent(connection, "SELECT latency_us FROM lock_deadlocks WHERE latency_us NOTNULL");
    while (recent.Next()) resolve_us.push_back(recent.RealAt(0));
  }

  [[nodiscard]] std::vector<Cell> Row() const {
    const auto ratio = [](std::int64_t part, std::int64_t whole) {
      return static_cast<double>(part) / static_cast<double>(whole);
    };
    const auto of_detector = [&](const Cell& cell) { return IsDetector(method) ? cell : Cell(); };
    return {
        accounts,
        collect_ms == 0 ? std::string(Word(method)) : Concat(Word(method), ", ", collect_ms, " ms"),
        Median(commits_per_second),
        tally.AbortsPer100(),
        100 * ratio(tally.wasted_grants, tally.Count(Outcome::kGranted)),
        tally.latency.Microseconds(0.99),
        of_detector(deadlocks),
        of_detector(ratio(messages - confirmations, deadlocks)),
        of_detector(ratio(confirmations, deadlocks)),
        of_detector(Median(resolve_us)),
        of_detector(phantoms)};
  }
};

class Compare : public Command {
  std::vector<Option> Options() override {
    std::vector<Option> options = {
        NumberOption("--accounts", "Levels of contention", accounts_, 2, 10'000'000),
        NumberOption("--sites", "Sites that the accounts are dealt to", sites_, 1, kMaxSites),
        WordOption("--victim", "The policy", victim_, kVictimPolicyWords),
        NumberOption("--collect-ms", "Further intervals for the centralized detector", collect_ms_,
                     1, 10'000),
        FlagOption("--no-confirm", "Abort on suspicion, which lets phantoms happen", no_confirm_),
        NumberOption("--rounds", "Interleaved rounds", rounds_, 1, 1000),
    };
    for (Option& option : bank_.Options()) options.push_back(std::move(option));
    return options;
  }

  void Run(Report& report) override {
    std::sort(accounts_.rbegin(), accounts_.rend());
    bank_.accounts = accounts_.back();
    bank_.Validate();
    Table table = EmptyTable();
    Goals goals("compare_goals", "Goals");
    for (const int accounts : accounts_) {
      bank_.accounts = accounts;
      std::vector<SchemeRecord> records;
      records.reserve(static_cast<std::size_t>(Method::kNone) + collect_ms_.size());
      for (int method = 0; method < static_cast<int>(Method::kNone); ++method) {
        records.push_back({static_cast<Method>(method), accounts});
      }
      for (const int ms : collect_ms_) records.push_back({Method::kCentralized, accounts, ms});
      Interleave(Concat("compare, ", accounts, " accounts"), rounds_, records.size(),
                 [&](std::size_t index) { RunOnce(records[index], report); });
      for (const SchemeRecord& record : records) table.rows.push_back(record.Row());
      if (accounts != kAccountsOfGoal || sites_ == 1) continue;
      const auto rate = [&](Method method) {
        return Median(records.at(static_cast<std::size_t>(method)).commits_per_second);
      };
      goals.AtLeast(Concat(accounts, " accounts: edge-chasing's commits over wait-die's"),
                    rate(Method::kEdgeChasing) / rate(Method::kWaitDie), 0.6);
    }
    report.tables.push_back(std::move(table));
    goals.AddTo(report);
  }

  void RunOnce(SchemeRecord& record, Report& report) const {
    Ours space(static_cast<std::size_t>(sites_));
    space.Configure("deadlock", Word(record.method));
    space.Configure("collect_ms", Concat(record.collect_ms));
    space.Configure("victim", victim_);
    if (no_confirm_) space.Configure("confirm", "0");
    const BankResult result = RunBank(bank_, space);
    result.Audit(Concat("under ", Word(record.method)), report);
    record.commits_per_second.push_back(result.CommitsPerSecond());
    record.tally.Merge(result.tally);
    record.ReadSpace(space.keeper());
  }

  [[nodiscard]] Table EmptyTable() const {
    const auto against_contention = [](const char* title, const char* column) {
      return Chart{Chart::Kind::kLines, title, "scheme", column, "accounts"};
    };
    return {"compare",
            Concat("Five schemes, from low contention to high: processes ", bank_.processes,
                   ", locks ", bank_.locks, ", sites ", sites_),
            {"accounts", "scheme", "commits_per_s", "aborts_per_100", "wasted_pct", "p99_us",
             "deadlocks", "messages_each", "confirms_each", "resolve_us", "phantoms"},
            {},
            {against_contention("Commits a second", "commits_per_s"),
             against_contention("Aborts for 100 commits", "aborts_per_100"),
             against_contention("Wasted work, percent of grants", "wasted_pct"),
             against_contention("Time to commit, p99 in microseconds", "p99_us"),
             against_contention("Messages for each deadlock", "messages_each"),
             against_contention("Time to resolve, median in microseconds", "resolve_us")}};
  }

  Bank bank_{.processes = 8, .work_us = 2, .seconds = 0.3};
  std::vector<int> accounts_ = {4096, 1024, 256, 64, 16};
  std::vector<int> collect_ms_ = {1, 20};
  int sites_ = 4;
  std::string victim_{kVictimPolicyWords.front()};
  bool no_confirm_ = false;
  int rounds_ = 3;
};

const Registration<Compare> kCompare("compare", "The five deadlock schemes on one workload");

}  // namespace
}  // namespace lockgraph::bench
