#pragma once

// The tables in the user's main database, which docs/switches.md defines. A device is one row, so
// that a change dirties one page, and a second only when it moves the device's due time.

#include <array>
#include <optional>
#include <string_view>

#include "store/database.h"
#include "switches/device.h"

namespace lockgraph::switches {

constexpr std::int64_t kFormatVersion = 2;

struct StoredDevice {
  std::int64_t id = 0;
  Device device;
  std::optional<std::int64_t> indexed_due_us;
};

// Keeps its statements prepared, and leaves transactions to the caller. Each call raises `timeout`
// where SQLite says that the database is busy.
class Storage {
 public:
  explicit Storage(sqlite3* db) : db_(db) {}

  // Whether the tables exist. The calls below them need one of these first, in each transaction.
  // Both raise `io` for a version that they do not know.
  bool OpenToRead();
  // Takes SQLite's lock for writing the main database, and no other, before it reads anything.
  bool OpenToWrite();
  void Create();

  std::optional<StoredDevice> Find(std::string_view name);
  std::optional<StoredDevice> WithId(std::int64_t id);
  std::optional<StoredDevice> After(std::int64_t id);
  std::optional<StoredDevice> FirstDue();
  // When that device's row was written. It reads nothing else, so a damaged row is no error.
  std::optional<std::int64_t> SavedUs(std::int64_t id);

  // Its commands are numbered from above those of every removed device.
  void Insert(Device device);
  void Save(const StoredDevice& stored);
  void Remove(const StoredDevice& stored);

  void Begin();
  void Commit();
  // The main database's `PRAGMA synchronous`.
  int Synchronous();

  // SQLite does not close until this is done. They are prepared again where needed.
  void FinalizeStatements() noexcept;

 private:
  enum Query : std::uint8_t {
    kBegin,
    kCommit,
    kSynchronous,
    kLock,
    kVersion,
    kByName,
    kById,
    kAfterId,
    kFirstDue,
    kSavedUs,
    kInsert,
    kSave,
    kSaveWithDue,
    kRaiseFloor,
    kRaiseVersion,
    kDelete,
    kQueries,
  };
  class Running;

  static std::string TextOf(Query query);
  template <typename... Values>
  void Run(Query query, const Values&... values);
  template <typename... Values>
  std::optional<StoredDevice> Load(Query query, const Values&... values);
  bool Open(bool to_write);
  bool HasTables();
  void Write(Query query, std::int64_t id, const Device& device);

  sqlite3* db_;
  std::array<std::optional<store::Statement>, kQueries> statements_;
  bool running_ = false;
  std::int64_t version_ = 0;
  std::int64_t seq_floor_ = 0;
};

}  // namespace lockgraph::switches
