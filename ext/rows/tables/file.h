#pragma once

// One database file, and the ways into it.
//
// The application's connection would keep its first snapshot for the whole transaction. So rows are
// read, once they are locked, and written through a private connection that keeps none. A scan that
// stays open does keep one, so in WAL mode scans have a second private connection.
//
// The exception is where the application's own connection has locks that keep others from
// committing. Its view is then the latest, and a private connection could only wait for it.

#include <cstdint>
#include <exception>
#include <string>
#include <vector>

#include "rows/host.h"
#include "rows/sql/query.h"

namespace lockgraph::rows {

// A connection, and its name for the file.
struct Route {
  sqlite3* db;
  std::string_view schema;

  [[nodiscard]] std::string Qualify(std::string_view table) const;
};

class Table;

// An open cursor.
class Reader {
 public:
  virtual ~Reader() = default;
  // Reads the rest of its stored rows into memory, and so lets go of its snapshot.
  virtual void Drain() = 0;
  // The same with the staged rows too, as those are about to be stored.
  virtual void BeforeCommit() = 0;
  virtual void AfterTransaction() noexcept = 0;
  // File::DataVersion() from when it began to show rows of this table that it has not locked.
  [[nodiscard]] virtual std::optional<std::int64_t> UnlockedVersion(const Table& table) const = 0;
};

// While it lasts, the wait-for graph shows that this connection has one of SQLite's locks on the
// file: whoever polls for that lock waits for `sqlite:held:<file>`.
class ShownFileLock {
 public:
  ShownFileLock(Host& host, const std::string& path);
  ~ShownFileLock();
  ShownFileLock(const ShownFileLock&) = delete;
  ShownFileLock& operator=(const ShownFileLock&) = delete;

 private:
  Host& host_;
  std::string name_;
  bool held_;
};

class File {
 public:
  File(Host& host, std::string schema);
  File(const File&) = delete;
  File& operator=(const File&) = delete;

  [[nodiscard]] Host& host() const { return host_; }
  // Empty for a database in memory.
  [[nodiscard]] const std::string& path() const { return path_; }
  [[nodiscard]] const std::string& schema() const { return schema_; }
  // From the folder of the space's database.
  [[nodiscard]] std::string RelativePath() const;
  // What stands for it in lock names, under whatever name it is attached.
  [[nodiscard]] std::string LockName() const;
  [[nodiscard]] bool IsAttachedAs(const std::string& schema) const;

  [[nodiscard]] Route application() const { return {host_.db(), schema_}; }
  [[nodiscard]] Route Private() const { return {private_.get(), "main"}; }
  [[nodiscard]] bool IsApplication(const Route& route) const { return route.db == host_.db(); }
  // Whether a private connection would miss the application's writes, or wait for its locks.
  bool NeedsApplication();
  // Shows the latest commit. No statement may stay open on it.
  Route Latest() { return NeedsApplication() ? application() : Private(); }
  // Shows all that was committed before the last lock was granted. A statement may stay open.
  Route ForScan();
  // Shows one instant for as long as any cursor is open.
  Route Snapshot();
  // Changes when any connection but the private one commits. Nothing where none can.
  std::optional<std::int64_t> DataVersion();
  // From just before Snapshot()'s instant.
  [[nodiscard]] std::optional<std::int64_t> snapshot_version() const { return snapshot_version_; }

  // Begins a read transaction, which lasts as long as the result. Its column is the schema's
  // version.
  Query BeginRead(const Route& route);
  QueryCache& queries(const Route& route);
  void FinalizeStatements(bool private_too);
  [[nodiscard]] bool is_wal() const { return is_wal_; }

  void AddReader(Reader& reader) { readers_.push_back(&reader); }
  void RemoveReader(Reader& reader) noexcept;
  [[nodiscard]] const std::vector<Reader*>& readers() const { return readers_; }
  // Open scans may now be older than what a new one must see.
  void NoteGrantOrCommit(bool is_commit) noexcept;
  void DrainReaders();

  // How long to wait for SQLite's own locks: `busy_timeout` where that is set, else `timeout_ms`.
  [[nodiscard]] std::int64_t BusyTimeoutNs() const;
  std::int64_t ApplicationSetting(const char* pragma);
  // Steps a statement that takes one of SQLite's locks, polling for it until the deadline, or with
  // none for BusyTimeoutNs(). Returns false where the lock stayed busy.
  bool StepWaiting(Query& query, std::optional<std::int64_t> deadline_ns = std::nullopt);
  void Checkpoint(std::int64_t deadline_ns) noexcept;

 private:
  store::Database Open();
  bool OnBusy(int tries) noexcept;

  Host& host_;
  std::string path_;
  std::string schema_;
  // Null where the file is in memory, or the application keeps it locked.
  store::Database private_;
  store::Database for_scans_;
  QueryCache private_queries_;
  QueryCache application_queries_;
  std::vector<Reader*> readers_;
  Query snapshot_;
  std::optional<std::int64_t> snapshot_version_;
  bool scans_are_stale_ = false;
  bool application_is_stale_ = false;
  // Nobody can leave WAL mode while the private connection is open.
  bool is_wal_ = false;
  std::optional<std::int64_t> given_deadline_ns_;
  std::int64_t deadline_ns_ = 0;
  // What ended the last wait, which SQLite can only report as busy.
  std::exception_ptr wait_error_;
};

}  // namespace lockgraph::rows
