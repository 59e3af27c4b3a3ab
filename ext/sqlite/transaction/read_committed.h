#pragma once

// Lets each statement of a transaction see the latest commit, until the transaction writes.
//
// SQLite keeps a snapshot until its transaction ends. So when a statement has read, nothing is
// written and no other statement runs, the trace callback commits and *reopens*: it begins again,
// and restores the savepoints, the enlistment and `defer_foreign_keys`. Between two statements of
// the application there is always a whole transaction, so losing the callback does no harm.

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "sqlite/connection/kept_statement.h"
#include "sqlite/transaction/enlistment.h"

namespace lockgraph::sqlite {

enum class Isolation : std::uint8_t { kSnapshot, kReadCommitted };
constexpr auto kIsolationWords = std::to_array<std::string_view>({"snapshot", "read-committed"});

class ReadCommitted {
 public:
  ReadCommitted(sqlite3* db, Enlistment& enlistment);

  [[nodiscard]] Isolation isolation() const { return isolation_; }
  // Raises `invalid` for a change inside a transaction.
  void SetIsolation(Isolation isolation);

 private:
  // What SQLite knows of the open transaction and does not tell.
  struct Followed {
    bool open = false;
    // Releasing the first savepoint then commits.
    bool opened_by_savepoint = false;
    // It cannot be reopened as it is, so it keeps its snapshot.
    bool pinned = false;
    std::vector<std::string> savepoints;
  };
  // What is left to restore.
  struct Reopening {
    bool enlists = false;
    bool defers_foreign_keys = false;
    std::size_t savepoints_made = 0;
  };

  static int Trace(unsigned event, void* self, void* statement, void* detail) noexcept;
  void OnStart(sqlite3_stmt* statement, bool is_nested);
  void OnEnd(sqlite3_stmt* statement);
  void Follow(sqlite3_stmt* statement);
  [[nodiscard]] bool IsOpen() const { return sqlite3_get_autocommit(db_) == 0; }
  [[nodiscard]] bool AnotherIsRunning(const sqlite3_stmt* statement) const;
  [[nodiscard]] bool HasOnlyRead() const;
  bool DefersForeignKeys();
  void DropSnapshot();
  void Reopen();

  sqlite3* db_;
  Enlistment& enlistment_;
  KeptStatement commit_;
  KeptStatement begin_;
  Isolation isolation_ = Isolation::kSnapshot;
  Followed followed_;
  std::optional<Reopening> reopening_;
  // These two spare most statements a walk through all that the connection has prepared.
  bool none_runs_ = false;
  const sqlite3_stmt* runs_alone_ = nullptr;
  bool may_defer_foreign_keys_ = true;
  bool in_callback_ = false;
};

}  // namespace lockgraph::sqlite
