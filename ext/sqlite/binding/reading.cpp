#include "sqlite/binding/reading.h"

namespace lockgraph::sqlite {

// SQLite does not tell a cursor its statement. The set of running ones, each with the number of
// its run, differs for any two that are open together.
std::shared_ptr<Reading> Reading::Current(Connection& connection) {
  Statements running;
  for (sqlite3_stmt* each = nullptr;
       (each = sqlite3_next_stmt(connection.db(), each)) != nullptr;) {
    if (sqlite3_stmt_busy(each) == 0) continue;
    running.emplace_back(each, sqlite3_stmt_status(each, SQLITE_STMTSTATUS_RUN, 0));
  }
  std::erase_if(connection.readings, [](const auto& reading) { return reading.expired(); });
  for (const auto& open : connection.readings) {
    if (auto reading = open.lock(); reading->running_ == running) return reading;
  }
  auto reading = std::make_shared<Reading>(connection);
  reading->running_ = std::move(running);
  connection.readings.push_back(reading);
  return reading;
}

void Reading::Expect(space::Parts parts) {
  expected_ |= parts;
  if (parts != 0) ++readers_;
}

const space::Snapshot& Reading::SnapshotOf(space::Parts part) {
  for (const auto& [parts, snapshot] : snapshots_) {
    if ((parts & part) != 0) return *snapshot;
  }
  const space::Parts parts = (expected_ | part) & ~taken_;
  snapshots_.emplace_back(
      parts, std::make_unique<space::Snapshot>(space::TakeSnapshot(connection_.session(), parts)));
  taken_ |= parts;
  return *snapshots_.back().second;
}

const std::vector<std::uint64_t>& Reading::Lookup(std::string_view id, std::string_view key,
                                                  const std::function<void(Index&)>& build) {
  static const std::vector<std::uint64_t> kNone;
  auto index = indexes_.find(id);
  if (index == indexes_.end()) {
    Index built;
    build(built);
    index = indexes_.emplace(id, std::move(built)).first;
  }
  const auto found = index->second.find(key);
  return found != index->second.end() ? found->second : kNone;
}

}  // namespace lockgraph::sqlite
