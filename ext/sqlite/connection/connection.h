#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "hosts/outbox.h"
#include "lock/joined_session.h"
#include "lock/space.h"
#include "remote/requests.h"
#include "store/api.h"

namespace lockgraph::sqlite {

class Reading;
struct SwitchState;
class Transaction;
class WriteQueue;

// Empty for a database that is not a file, though the memdb file system gives it a name.
std::string DatabasePath(sqlite3* db, const char* schema);

// The extension's state for one SQLite connection. Each registered function and table has a share
// in it, so it ends when the connection closes.
class Connection {
 public:
  explicit Connection(sqlite3* db) : db_(db) {}
  // The entry point makes these, as they are built on the connection.
  void Adopt(std::shared_ptr<Transaction> transaction, std::shared_ptr<WriteQueue> write_queue) {
    transaction_ = std::move(transaction);
    write_queue_ = std::move(write_queue);
  }

  [[nodiscard]] sqlite3* db() const { return db_; }

  // Joins the main database's space on first use, so that loading the extension touches no file.
  Session& session(std::int64_t latch_timeout_ns = table::kLatchTimeoutNs) {
    if (!session_ || session_->IsInherited()) [[unlikely]] {
      JoinSpace(latch_timeout_ns);
    }
    session_->file().CheckIntact();
    session_->set_latch_timeout(latch_timeout_ns);
    remote::CheckLeases(*session_);
    return *session_;
  }

  // Before a call returns, other hosts learn of what it gave up.
  void AwaitHosts() {
    if (session_ && session_->hosts_to_await != 0 && HasJoined()) [[unlikely]] {
      hosts::AwaitHosts(*session_);
    }
  }

  [[nodiscard]] bool HasJoined() const { return session_ && !session_->IsInherited(); }

  // For SQLite's callbacks that can take no error. Returns false where `body` raised.
  template <typename Body>
  bool IfJoined(Body&& body) noexcept {
    try {
      if (HasJoined()) body(session());
      return true;
    } catch (...) {
      return false;
    }
  }

  // An empty path means the main database's.
  void UseSpace(const std::string& database_path);

  [[nodiscard]] Transaction& transaction() const { return *transaction_; }
  [[nodiscard]] WriteQueue& write_queue() const { return *write_queue_; }

  // The `timeout_ms` setting.
  std::int64_t timeout_ns = os::kForeverNs;
  // The `share_commits` setting.
  bool shares_commits = false;
  // What the statements that are running have read.
  std::vector<std::weak_ptr<Reading>> readings;
  // How many calls of lock_cycles('t') are reading their table.
  int edge_reads = 0;
  // Made by the first use of switches.
  std::shared_ptr<SwitchState> switch_state;

 private:
  [[nodiscard]] table::Interrupted Interruption() const;
  [[nodiscard]] std::shared_ptr<lock::Space> OpenSpace(const std::string& database_path) const;
  void JoinSpace(std::int64_t latch_timeout_ns);
  void StartSession(std::shared_ptr<lock::Space> space, std::int64_t latch_timeout_ns);

  sqlite3* db_;
  // The database that lock_use_space() has named, if any.
  std::string space_path_;
  std::unique_ptr<lock::JoinedSession> session_;
  std::shared_ptr<Transaction> transaction_;
  std::shared_ptr<WriteQueue> write_queue_;
};

}  // namespace lockgraph::sqlite
