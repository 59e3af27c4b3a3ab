#pragma once

#include "harness/sql.h"
#include "managers/manager.h"

namespace lockgraph::bench {

// Locks through lock_acquire, lock_release and lock_release_all. The floor and Berkeley DB define
// functions of the same names, so all three run the very same statements.
class SqlLocker : public Locker {
 public:
  explicit SqlLocker(Connection connection);

  Outcome Acquire(const LockName& name) override {
    return Classify(acquire_, acquire_.Try(name.text));
  }
  void Release(const LockName& name) override { release_.Run(name.text); }
  void ReleaseAll() override { release_all_.Run(); }

 protected:
  [[nodiscard]] const Connection& connection() const { return connection_; }
  static Outcome Classify(const Statement& statement, int code) {
    return code == SQLITE_OK ? Outcome::kGranted : AbortCause(statement, code);
  }

 private:
  static Outcome AbortCause(const Statement& statement, int code);

  Connection connection_;
  Statement acquire_;
  Statement release_;
  Statement release_all_;
};

using SqlFunction = void (*)(sqlite3_context*, int, sqlite3_value**);

// A connection without the extension, on which these stand in for its three functions.
Connection ConnectWithFunctions(SqlFunction acquire, SqlFunction release, SqlFunction release_all,
                                void* user_data);

}  // namespace lockgraph::bench
