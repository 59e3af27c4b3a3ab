#pragma once

// SQLite's write lock on a database file, as a name in the lock table.

#include <cstdint>
#include <string>

#include "sqlite/connection.h"

namespace lockgraph::sqlite {

// `sqlite:write:<file>`, or empty where the schema is not a file.
std::string WriteLockName(sqlite3* db, const char* schema);

// What one WriteTurn leaves for the next. A connection that writes in a burst parks its turn in
// between, as space/turns.h describes.
struct TurnMemory {
  // 0 unless it is held or parked.
  Token token = 0;
  std::int64_t turn_ends_ns = 0;
  std::int64_t write_ended_ns = 0;
  int short_gaps = 0;
  bool gave_notice = false;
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
  void Await(std::int64_t timeout_ns);

  Connection& connection_;
  TurnMemory& memory_;
  // Empty where no turn was taken.
  std::string name_;
};

}  // namespace lockgraph::sqlite
