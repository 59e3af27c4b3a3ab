#pragma once

#include <cstdint>
#include <string>

#include "crash/scenarios.h"
#include "host/connection.h"
#include "host/side_file_view.h"

namespace lockgraph::crash {

// An idle space, and the connection that must come through a scenario unharmed.
class Survivor {
 public:
  explicit Survivor(Subject subject);

  [[nodiscard]] std::string path() const {
    return subject_ == Subject::kRemote ? OriginDatabase() : database_.path();
  }
  host::Connection& db() { return db_; }
  host::SideFileView& view() { return view_; }

  // Call once the caller has made its own preparations.
  void Prepare(const Scenario& scenario);
  // Call once every other connection has ended.
  void ExpectWholeTable();

 private:
  std::string Others();
  void ExpectEveryPermitAndNoMore();
  void ExpectAllRowsOrNone();
  void ExpectPreparedWhollyOrNot();
  void ExpectEveryoneToEat();
  void ExpectNothingLeftAtHome();
  void ExpectNoLeak();

  Subject subject_;
  host::ScratchDatabase database_;
  host::Connection db_{path()};
  std::int64_t kept_token_ = db_.Number("SELECT lock_acquire('kept')");
  host::SideFileView view_{path() + "-locks"};
  // On a host, its agent and whoever started it.
  std::string bystanders_ = Others();
};

// Makes and resolves a deadlock, whose entry in the history always takes the same room.
void MakeDeadlock(host::Connection& db);
// Makes an event, which must be read back as the last of well-formed ones.
void ExpectWholeHistory(host::Connection& db);

}  // namespace lockgraph::crash
