// A row in an ordinary SQLite table, in WAL mode and never synced. Waiters poll.

#include <sched.h>

#include "harness/scratch.h"
#include "harness/sql.h"
#include "managers/catalog.h"

namespace lockgraph::bench {
namespace {

Connection OpenRowDatabase(const std::string& path) {
  Connection connection(path, Connection::kPlain);
  // busy_timeout would sleep for a millisecond or more, many times what a writer needs.
  const auto retry = [](void* /*data*/, int /*attempts*/) { return sched_yield() + 1; };
  sqlite3_busy_handler(connection.handle(), retry, nullptr);
  connection.Execute("PRAGMA synchronous = OFF");
  return connection;
}

class RowLocker : public TrackingLocker {
 public:
  explicit RowLocker(const std::string& path) : connection_(OpenRowDatabase(path)) {}

 private:
  void Take(const LockName& name) override {
    for (insert_.Run(name.number); sqlite3_changes(connection_.handle()) == 0;
         insert_.Run(name.number)) {
      // Polling with reads leaves the write lock to the holder, who needs it to release.
      while (exists_.Integer(name.number) != 0) sched_yield();
    }
  }
  void Drop(std::span<const LockName* const> names) override {
    if (names.size() > 1) begin_.Run();
    for (const LockName* name : names) delete_.Run(name->number);
    if (names.size() > 1) commit_.Run();
  }

  Connection connection_;
  Statement insert_{connection_, "INSERT OR IGNORE INTO locks VALUES (?)"};
  Statement exists_{connection_, "SELECT 1 FROM locks WHERE id = ?"};
  Statement delete_{connection_, "DELETE FROM locks WHERE id = ?"};
  Statement begin_{connection_, "BEGIN IMMEDIATE"};
  Statement commit_{connection_, "COMMIT"};
};

class SqliteRow : public Manager {
 public:
  SqliteRow() {
    OpenRowDatabase(path_).Execute(
        "PRAGMA journal_mode = WAL; CREATE TABLE locks(id INTEGER PRIMARY KEY)");
  }
  std::unique_ptr<Locker> Connect(std::size_t /*seat*/) override {
    return std::make_unique<RowLocker>(path_);
  }
  [[nodiscard]] bool FindsDeadlocks() const override { return false; }

 private:
  ScratchFolder folder_;
  std::string path_ = folder_.File("rows.db");
};

}  // namespace

std::unique_ptr<Manager> StartSqliteRow(const Capacity& /*capacity*/) {
  return std::make_unique<SqliteRow>();
}

}  // namespace lockgraph::bench
