#include "core/limits.h"
#include "core/policy.h"
#include "managers/catalog.h"
#include "managers/ours.h"
#include "workloads/bank.h"
#include "workloads/row_bank.h"

namespace lockgraph::bench {
namespace {

constexpr auto kStyleWords = std::to_array<std::string_view>({"names", "rows"});

class Stress : public Command {
  std::vector<Option> Options() override {
    // Without `none`, under which the first deadlock would stand for ever.
    const Words schemes = Words(kMethodWords).first(static_cast<std::size_t>(Method::kNone));
    std::vector<Option> options = {
        WordOption("--style", "Named locks on shared memory, or row-locked tables", style_,
                   kStyleWords),
        NumberOption("--kills", "Processes killed a second, with --style rows", kills_per_s_, 0,
                     1000),
        NumberOption("--accounts", "Accounts in the bank", bank_.accounts, 2, 10'000'000),
        NumberOption("--sites", "Sites that the accounts are dealt to", sites_, 1, kMaxSites),
        WordOption("--deadlock", "The scheme", deadlock_, schemes),
        WordOption("--victim", "The policy", victim_, kVictimPolicyWords),
        FlagOption("--no-locks", "Lock nothing, to show that the audit can fail", no_locks_),
    };
    for (Option& option : bank_.Options()) options.push_back(std::move(option));
    return options;
  }

  void Run(Report& report) override {
    if (kills_per_s_ > 0 && !MovesRows()) GiveUp("--kills needs --style rows");
    const RowBank rows = {bank_, sites_, deadlock_, victim_, kills_per_s_, !no_locks_};
    const BankResult result =
        MovesRows() ? RunRowBank(rows, report) : RunBank(bank_, *StartManager());
    result.Audit(no_locks_ ? "without locks" : "under lockgraph", report);
    const BankTally& tally = result.tally;
    report.tables.push_back(
        {"stress",
         Title(),
         {"commits", "commits_per_s", "deadlock", "died", "wounded", "p50_us", "p99_us", "max_us",
          "money_off_by"},
         {{tally.commits, result.CommitsPerSecond(), tally.Count(Outcome::kDeadlock),
           tally.Count(Outcome::kDied), tally.Count(Outcome::kWounded),
           tally.latency.Microseconds(0.5), tally.latency.Microseconds(0.99),
           tally.latency.Microseconds(1), result.money_gained}}});
  }

  [[nodiscard]] bool MovesRows() const { return style_ == kStyleWords.back(); }

  [[nodiscard]] std::unique_ptr<Manager> StartManager() const {
    if (no_locks_) return StartFloor({});
    auto ours = std::make_unique<Ours>(static_cast<std::size_t>(sites_));
    ours->Configure("deadlock", deadlock_);
    ours->Configure("victim", victim_);
    return ours;
  }

  [[nodiscard]] std::string Title() const {
    return Concat("Bank transfers", MovesRows() ? " in row-locked tables" : "", ": processes ",
                  bank_.processes, ", accounts ", bank_.accounts,
                  no_locks_ ? ", no locks"
                            : Concat(", locks ", bank_.locks, ", sites ", sites_, ", ", deadlock_,
                                     ", victim ", victim_));
  }

  Bank bank_{.show_progress = true};
  std::string style_{kStyleWords.front()};
  double kills_per_s_ = 0;
  int sites_ = 1;
  std::string deadlock_{kMethodWords.front()};
  std::string victim_{kVictimPolicyWords.front()};
  bool no_locks_ = false;
};

const Registration<Stress> kStress("stress", "Bank transfers under our locks, with an audit");

}  // namespace
}  // namespace lockgraph::bench
