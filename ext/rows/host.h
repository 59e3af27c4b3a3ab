#pragma once

// All that row-locked tables need from the lock manager and from the application's connection.

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/mode.h"
#include "core/write_set.h"
#include "store/api.h"

namespace lockgraph::rows {

constexpr std::string_view kDefaultSite = "local";

struct LockRequest {
  std::string_view site;
  std::string_view name;
  Mode mode;
};

// Prepared transactions that have rows. Each call that changes one is on disk when it returns.
class PreparedWrites {
 public:
  virtual ~PreparedWrites() = default;

  // Hands the SQL transaction's locks to a new prepared one, and returns its name.
  virtual std::string Prepare(const std::optional<std::string>& txn, std::string_view note,
                              const WriteSet& writes) = 0;
  // Nothing where it is not prepared, or has no rows.
  virtual std::optional<WriteSet> Load(std::string_view txn) = 0;
  // Of all that are still prepared.
  virtual std::vector<std::int64_t> Marks() = 0;
  // Returns false where it has ended.
  virtual bool Decide(std::int64_t mark) = 0;
  // Frees its locks, once its rows are written or given up.
  virtual void Resolve(std::int64_t mark, bool committed) = 0;
  virtual void Abandon(std::string_view txn) noexcept = 0;
  // Those that are decided and in doubt. Unless `surely`, it may miss one for a moment.
  virtual std::vector<std::string> Unfinished(bool surely) = 0;
};

class Host {
 public:
  virtual ~Host() = default;

  [[nodiscard]] virtual sqlite3* db() const = 0;
  // The `timeout_ms` setting.
  [[nodiscard]] virtual std::int64_t timeout_ns() const = 0;
  // The real path of the database whose space is in use. Empty for a private space.
  virtual std::string_view SpacePath() = 0;
  // The real path of an attached database. Empty for one that is not a file.
  virtual std::string FilePath(const char* schema) = 0;
  // The paths of the files whose write lock the application's connection has.
  virtual std::vector<std::string> WrittenFiles() = 0;
  virtual PreparedWrites& prepared() = 0;
  // Turns the exception being handled into a virtual table's message and status.
  virtual int Report(char*& message) noexcept = 0;

  // Does now what would disturb a statement later, and raises `invalid` for an unknown site.
  virtual void Prepare(std::string_view site) = 0;
  // Has the SQL transaction's course reported from now on. Raises its abort, if there is one.
  virtual void Enlist() = 0;
  // Call before keeping a statement on the application's connection.
  virtual void HearOfClose() = 0;

  // A hold lasts until the transaction ends, unless it is given back.
  virtual void Acquire(const LockRequest& lock) = 0;
  // Returns false where it was not granted in time, or the transaction is not enlisted.
  virtual bool TryAcquire(const LockRequest& lock, std::int64_t timeout_ns) = 0;
  virtual void GiveBack(const LockRequest& lock) noexcept = 0;

  // The connection's turn in the queue for a file's write lock. Returns false after the timeout.
  virtual bool TakeTurn(const std::string& schema, std::int64_t timeout_ns) = 0;
  virtual void EndTurn(const std::string& schema) noexcept = 0;
};

}  // namespace lockgraph::rows
