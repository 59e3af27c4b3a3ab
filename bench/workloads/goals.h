#pragma once

#include <cmath>
#include <sstream>

#include "harness/report.h"

namespace lockgraph::bench {

// Figures beside what the project aims for. A missed goal is shown, and is not a failure.
class Goals {
 public:
  Goals(std::string name, std::string title)
      : table_{std::move(name), std::move(title), {"figure", "value", "goal", "met"}} {}

  void Add(std::string figure, Cell value) {
    table_.rows.push_back({std::move(figure), std::move(value), {}, {}});
  }
  void AtMost(std::string figure, double value, double most) {
    AddGoal(std::move(figure), value, "at most ", most, value <= most);
  }
  void AtLeast(std::string figure, double value, double least) {
    AddGoal(std::move(figure), value, "at least ", least, value >= least);
  }
  void AddTo(Report& report) const {
    if (!table_.rows.empty()) report.tables.push_back(table_);
  }

 private:
  void AddGoal(std::string figure, double value, const char* side, double bound, bool met) {
    if (std::isnan(value)) return;  // A peer was left out.
    std::ostringstream goal;
    goal << side << bound;
    table_.rows.push_back({std::move(figure), value, goal.str(), met ? "yes" : "no"});
  }

  Table table_;
};

}  // namespace lockgraph::bench
