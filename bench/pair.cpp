#include "harness/command.h"
#include "managers/permits.h"
#include "workloads/pairs.h"

namespace lockgraph::bench {
namespace {

class Pair : public Command {
  std::vector<Option> Options() override {
    return {
        NumberOption("--held", "Other locks held meanwhile", pairs_.held, 0, 4'000'000),
        NumberOption("--names", "Names taken in turn", pairs_.names, 1, 1'000'000),
        NumberOption("--permits", "Also time semaphores of this size", permits_, 0, 1000),
        NumberOption("--rounds", "Interleaved rounds", pairs_.rounds, 1, 10'000),
        NumberOption("--seconds", "Time for each in a round", pairs_.seconds, 0.001, 60),
    };
  }

  void Run(Report& report) override {
    const std::vector<std::string> names = {std::string(kFloor), std::string(kOurs),
                                            std::string(kBerkeley)};
    auto contenders = StartContenders(names, pairs_.capacity(), report);
    if (permits_ > 0) {
      contenders.push_back({"first-permit", "SQL functions", StartPermits(permits_, 0)});
      contenders.push_back({"last-permit", "SQL functions", StartPermits(permits_, permits_ - 1)});
    }
    report.tables.push_back(MeasurePairs(pairs_, contenders));
  }

  Pairs pairs_;
  int permits_ = 0;
};

const Registration<Pair> kPair("pair", "Lock and unlock, beside empty SQL calls and Berkeley DB");

}  // namespace
}  // namespace lockgraph::bench
