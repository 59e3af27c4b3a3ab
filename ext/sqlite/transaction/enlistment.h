#pragma once

// Hears how a connection's SQL transaction goes, without replacing any of the application's hooks.
//
// SQLite tells that to each virtual table that the transaction has written to, and to nothing else.

#include <functional>
#include <memory>
#include <vector>

#include "sqlite/connection/kept_statement.h"
#include "sqlite/transaction/enlisted_table.h"

namespace lockgraph::sqlite {

class Connection;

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

  Enlistment(sqlite3* db, Listener& listener) : db_(db), listener_(listener), statement_(db) {}

  // The modules keep the connection, and so this, alive.
  void Register(const std::shared_ptr<Connection>& connection);

  [[nodiscard]] bool enlisted() const { return enlisted_ != nullptr; }
  // Whether the transaction that was last enlisted in may still be open.
  [[nodiscard]] bool MayBeOpen() const;
  // Where the table is. Writing to it opens a write there that changes nothing.
  [[nodiscard]] const char* schema() const { return schema_; }
  // Whether one of the next two is running its statements.
  [[nodiscard]] bool busy() const { return busy_; }
  // Provides the table, unless that is done.
  void Prepare();
  // A transaction must be open.
  void Enlist();

  // While muted, the listener hears nothing, so that to it one transaction can carry on another.
  void set_muted(bool muted) { muted_ = muted; }

  // Call before preparing a statement to keep, which one of `on_close` must finalize.
  void HearOfClose();
  std::vector<std::function<void()>> on_close;

 private:
  struct Callbacks;

  sqlite3* db_;
  Listener& listener_;
  const char* schema_ = kPrivateSchema;
  // A schema reset makes a new instance of the table. Only the one that enlisted is listened to.
  const sqlite3_vtab* enlisted_ = nullptr;
  KeptStatement statement_;
  bool busy_ = false;
  bool muted_ = false;
  bool hears_of_close_ = false;
};

}  // namespace lockgraph::sqlite
