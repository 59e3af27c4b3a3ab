#pragma once

// Hears how a connection's SQL transaction goes, without replacing any of the application's hooks.
//
// SQLite tells that to each virtual table that the transaction has written to. Writing to a table
// locks its database, so ours lives in a private one, attached in memory. Making a table in `temp`
// instead would abort the statements that are running, and a rollback would take it away.

#include <functional>
#include <memory>
#include <string_view>

#include "store/api.h"

namespace lockgraph::sqlite {

class Connection;

constexpr const char* kPrivateSchema = "lockgraph_private";

class Enlistment {
 public:
  // Savepoints are numbered from the outermost. Only OnCommitting() may raise, which vetoes.
  class Listener {
   public:
    virtual ~Listener() = default;
    virtual void OnSavepoint(int level) = 0;
    virtual void OnRelease(int level) noexcept = 0;
    virtual void OnRollbackTo(int level) noexcept = 0;
    virtual void OnCommitting() = 0;
    // After a commit, other processes can see the data by now.
    virtual void OnEnd(bool committed) noexcept = 0;
    // sqlite3_close() was called. If it fails, the transaction goes on with no further word.
    virtual void OnLostTouch() noexcept = 0;
  };

  Enlistment(sqlite3* db, Listener& listener) : db_(db), listener_(listener) {}

  // The modules keep the connection, and so this, alive.
  void Register(const std::shared_ptr<Connection>& connection);

  [[nodiscard]] bool enlisted() const { return enlisted_ != nullptr; }
  // Whether the transaction that was last enlisted in may still be open.
  [[nodiscard]] bool MayBeOpen() const;
  // Attaches the private database, unless that is done.
  void Prepare();
  // A transaction must be open.
  void Enlist();

  // Call before preparing a statement to keep. `on_close` is where to finalize it.
  void HearOfClose();
  std::function<void()> on_close;

 private:
  struct Callbacks;

  void Finalize() noexcept;

  sqlite3* db_;
  Listener& listener_;
  // A schema reset makes a new instance of the table. Only the one that enlisted is listened to.
  const sqlite3_vtab* enlisted_ = nullptr;
  sqlite3_stmt* statement_ = nullptr;
  bool hears_of_close_ = false;
};

}  // namespace lockgraph::sqlite
