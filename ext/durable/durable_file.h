#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "os/files.h"
#include "store/database.h"
#include "table/side_file.h"

namespace lockgraph::durable {

// A space's database file, or nothing for a database in memory.
struct DatabaseFile : std::optional<os::FileFacts> {
  // In memory, this stands in for the lock on the durable file.
  mutable std::atomic<bool> durable_taken = false;
};

// What outlives a reboot, in the SQLite database `<database>-locks-durable`. Format 1:
//
//   settings(key TEXT PRIMARY KEY, value)     deadlock, victim, coordinator, max_mb, token_ceiling,
//                                             token_floor
//   sites(id, name, up, host)                 every site but an untouched `local`
//   hosts(id, name, space)                    see docs/cluster.md, also for its settings
//   prepared, prepared_holds, resolved        see docs/prepared.md
//
// The object has the file to itself until it is destroyed. So a caller that commits and then
// updates the side file cannot be overtaken by another. No latch may be held during its calls.
class Durable {
 public:
  // Begins a transaction. A space in memory gets an empty database.
  Durable(const DatabaseFile& database, const table::Interrupted& interrupted);
  ~Durable();
  Durable(const Durable&) = delete;
  Durable& operator=(const Durable&) = delete;

  // The file appears whole or not at all, so an empty one is damaged. Only for the first opener.
  static void CreateIfMissing(const os::FileFacts& database);
  // A second one would wait for the first.
  static bool IsOpenInThisThread();

  // Reads the whole file, and raises `io` where it is damaged.
  void CheckPages() const;
  [[nodiscard]] store::Statement Prepare(std::string_view sql) const;
  template <typename Value>
  void PutSetting(std::string_view key, const Value& value) const {
    Prepare("INSERT OR REPLACE INTO settings VALUES (?, ?)").With(key, value).Step();
  }
  // On disk when it returns. Later statements commit one by one.
  void Commit() const;

  [[noreturn]] void FailDamaged(std::string_view what) const;

 private:
  struct GiveBack {
    void operator()(std::atomic<bool>* taken) const { *taken = false; }
  };
  bool TryLock(const DatabaseFile& database);
  void CheckFormat() const;
  [[nodiscard]] std::int64_t ReadNumber(std::string_view sql) const;

  std::string path_;
  std::string doing_;
  bool has_pending_byte_ = false;
  // One of these two is the lock, which must outlast `db_`.
  std::optional<os::PrivateDescriptor> locked_;
  std::unique_ptr<std::atomic<bool>, GiveBack> taken_;
  std::shared_lock<std::shared_mutex> no_forks_;
  store::Database db_;
};

// Empty where the key is not there.
std::optional<std::string> StoredSetting(const Durable& durable, std::string_view key);
std::optional<std::int64_t> StoredNumber(const Durable& durable, std::string_view key);

}  // namespace lockgraph::durable
