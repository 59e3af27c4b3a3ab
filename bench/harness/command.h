#pragma once

#include <functional>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "harness/failure.h"
#include "harness/report.h"

// A subcommand is one file in bench/:
//
//   class Nap : public Command {
//     std::vector<Option> Options() override {
//       return {NumberOption("--seconds", "How long", seconds_, 0.01, 60)};
//     }
//     void Run(Report& report) override { ... report.tables.push_back(table); }
//     double seconds_ = 1;
//   };
//   const Registration<Nap> kNap("nap", "Does nothing for a while");

namespace lockgraph::bench {

struct Option {
  std::string flag;
  std::string help;
  std::string hint;  // What it takes and its default. Empty for a flag, which takes nothing.
  std::function<void(std::string_view)> set;  // Throws where the text is not allowed.
};

// Each one's default is what `value` holds now. Lists are typed with commas.
using Words = std::span<const std::string_view>;
Option FlagOption(std::string flag, std::string help, bool& value);
Option NumberOption(std::string flag, std::string help, int& value, int least, int most);
Option NumberOption(std::string flag, std::string help, double& value, double least, double most);
Option NumberOption(std::string flag, std::string help, std::vector<int>& values, int least,
                    int most);
Option WordOption(std::string flag, std::string help, std::string& value, Words words);
Option WordOption(std::string flag, std::string help, std::vector<std::string>& values,
                  Words words);

class Command {
 public:
  virtual ~Command() = default;
  virtual std::vector<Option> Options() = 0;
  virtual void Run(Report& report) = 0;
};

struct Subcommand {
  std::string summary;
  std::unique_ptr<Command> command;
};
std::map<std::string, Subcommand>& Subcommands();

template <typename Kind>
struct Registration {
  Registration(const char* name, const char* summary) {
    Subcommands()[name] = {summary, std::make_unique<Kind>()};
  }
};

}  // namespace lockgraph::bench
