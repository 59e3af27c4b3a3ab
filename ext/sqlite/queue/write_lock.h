#pragma once

// SQLite's write lock on a database file, as a name in the lock table.

#include <cstdint>
#include <optional>
#include <string>
#include <utility>

#include "lock/turns.h"
#include "sqlite/connection/connection.h"

namespace lockgraph::sqlite {

// `sqlite:write:<file>`, or empty where the schema is not a file.
std::string WriteLockName(sqlite3* db, const char* schema);

// A connection's turn at one file's write lock. Between writes it may be parked, as lock/turns.h
// describes.
class Turn {
 public:
  Turn(Connection& connection, std::string name)
      : connection_(connection), name_(std::move(name)) {}

  [[nodiscard]] const std::string& name() const { return name_; }
  [[nodiscard]] bool held() const { return state_ == State::kHeld; }
  // Others may have removed it since.
  [[nodiscard]] bool parked() const { return state_ == State::kParked; }

  // Call with the result of asking for the name, in mode X and Scope::kFileLock.
  void Begin(bool granted);
  // Takes it up again if it is parked and still there. Returns whether it is held.
  bool Resume();
  // For a connection that has got SQLite's lock out of turn.
  void Seize() noexcept;
  // Each of these leaves it held only where the table is out of reach.
  void ParkFor(std::int64_t duration_ns) noexcept;
  void ParkForNextWrite() noexcept;
  // Parked or not.
  void End() noexcept;

 private:
  enum class State : std::uint8_t { kNone, kHeld, kParked };

  void ParkOrEnd(std::int64_t until_ns, lock::Parking parking) noexcept;

  Connection& connection_;
  std::string name_;
  State state_ = State::kNone;
  std::int64_t ends_ns_ = 0;
  bool gave_notice_ = false;
};

// What one WriteTurn leaves for the next.
struct TurnMemory {
  std::optional<Turn> turn;
  std::int64_t write_ended_ns = 0;
  int short_gaps = 0;
};

// Holds the connection's turn to write a schema for one scope, whether or not it has called
// lock_queue_writes(). Make it before the write begins. SQLite's lock must still be taken.
//
// It does nothing where the connection is reading or writing that file already: the writer whose
// turn it is may be waiting for this very connection.
class WriteTurn {
 public:
  // Raises as lock_acquire() does.
  WriteTurn(Connection& connection, const char* schema, std::int64_t timeout_ns,
            TurnMemory& memory);
  ~WriteTurn();
  WriteTurn(const WriteTurn&) = delete;
  WriteTurn& operator=(const WriteTurn&) = delete;

 private:
  TurnMemory& memory_;
  // Null where no turn was taken.
  Turn* turn_ = nullptr;
};

}  // namespace lockgraph::sqlite
