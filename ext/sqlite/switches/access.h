#pragma once

// Getting at the switch tables: the turn, SQLite's locks, the transaction and the futex.

#include <cstdint>
#include <functional>
#include <string_view>

#include "sqlite/connection/connection.h"
#include "switches/storage.h"

namespace lockgraph::sqlite {

// Intents outlive a reboot, so they go by the time of day.
std::int64_t SwitchClockUs();

// Whether a call was refused for what it asked, as opposed to a failure of the database.
inline bool IsRefusal(const Error& error) {
  return error.cause() == Cause::kInvalid || error.cause() == Cause::kUnknownState ||
         error.cause() == Cause::kInterlock;
}

// The tables, as a reader or the one writer has them.
class SwitchTables {
 public:
  SwitchTables(switches::Storage& storage, bool exist) : storage_(storage), exist_(exist) {}

  [[nodiscard]] bool exist() const { return exist_; }
  [[nodiscard]] switches::Storage& storage() const { return storage_; }
  [[nodiscard]] bool wakes_senders() const { return wakes_senders_; }

  // As it was saved. Raises `invalid` where there is no such device.
  [[nodiscard]] switches::StoredDevice Stored(std::string_view name) const;
  // The same, brought up to the present.
  [[nodiscard]] switches::StoredDevice Current(std::string_view name) const;
  void Save(const switches::StoredDevice& stored);

 private:
  switches::Storage& storage_;
  bool exist_;
  bool wakes_senders_ = false;
};

switches::Storage& SwitchStorage(Connection& connection);

// The main database's `PRAGMA synchronous`.
int SynchronousOf(Connection& connection);

// Whether a write would be committed by someone else, or has a snapshot to outlive.
bool IsInTransaction(sqlite3* db);

// `body` may run more than once.
void ReadSwitches(Connection& connection, const std::function<void(const SwitchTables&)>& body);

// One statement undoes itself where it fails. More of them need a savepoint. A shared commit is
// never in the caller's transaction.
enum class Writes : std::uint8_t { kOneRow, kSeveralRows, kSharedCommit };

// Runs `body` once, with SQLite's write lock, in the caller's transaction or else in its own.
void WriteSwitches(Connection& connection, Writes writes,
                   const std::function<void(SwitchTables&)>& body);

// A sender's wait for a command to come due.
class SwitchListener {
 public:
  SwitchListener(Connection& connection, std::int64_t timeout_ns);

  // Call before looking at the tables. Any later change ends the next nap.
  void Listen();
  // Sleeps until `due_us` at the latest. Returns false once the time is up. Raises `interrupted`.
  bool Nap(std::optional<std::int64_t> due_us);

 private:
  Connection& connection_;
  std::int64_t deadline_ns_;
  std::int64_t tick_ns_;
  std::uint32_t heard_ = 0;
};

}  // namespace lockgraph::sqlite
