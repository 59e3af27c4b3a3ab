#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "space/snapshot.h"
#include "sqlite/connection/connection.h"

namespace lockgraph::sqlite {

// What one statement has read of the lock table. Its cursors share it, so that joins and recursive
// queries see one instant and copy the table once.
class Reading {
 public:
  // The one of the statement that is running. It ends with that statement's cursors.
  static std::shared_ptr<Reading> Current(Connection& connection);

  explicit Reading(Connection& connection) : connection_(connection) {}

  // A cursor says what it will read. All that is expected by the first read is copied at once.
  void Expect(space::Parts parts);
  const space::Snapshot& SnapshotOf(space::Parts part);
  // Whether nothing else in the statement reads the table, so that a narrow read can go to the
  // side file directly.
  [[nodiscard]] bool HasOneReader() const { return readers_ == 1 && taken_ == 0; }

  // Positions by key. `build` runs once for each `id`.
  using Index = std::unordered_map<std::string_view, std::vector<std::uint64_t>>;
  const std::vector<std::uint64_t>& Lookup(std::string_view id, std::string_view key,
                                           const std::function<void(Index&)>& build);

 private:
  using Statements = std::vector<std::pair<sqlite3_stmt*, int>>;

  Connection& connection_;
  Statements running_;
  int readers_ = 0;
  space::Parts expected_ = 0;
  space::Parts taken_ = 0;
  std::vector<std::pair<space::Parts, std::unique_ptr<space::Snapshot>>> snapshots_;
  std::map<std::string, Index, std::less<>> indexes_;
};

}  // namespace lockgraph::sqlite
