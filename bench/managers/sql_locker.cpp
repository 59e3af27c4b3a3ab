#include "managers/sql_locker.h"

#include "harness/failure.h"

namespace lockgraph::bench {

SqlLocker::SqlLocker(Connection connection)
    : connection_(std::move(connection)),
      acquire_(connection_, "SELECT lock_acquire(?)"),
      release_(connection_, "SELECT lock_release(?)"),
      release_all_(connection_, "SELECT lock_release_all()") {}

Outcome SqlLocker::AbortCause(const Statement& statement, int code) {
  std::string_view word = statement.Error();  // "<product>: <word>: ..."
  word.remove_prefix(word.find(':') + 1);
  const auto outcome = ParseWord<Outcome>(word.substr(0, word.find(':')), kOutcomeWords);
  if (code != SQLITE_ABORT || !outcome) statement.Throw();
  return *outcome;
}

Connection ConnectWithFunctions(SqlFunction acquire, SqlFunction release, SqlFunction release_all,
                                void* user_data) {
  Connection connection(":memory:", Connection::kPlain);
  const auto define = [&](const char* name, int arguments, SqlFunction function) {
    sqlite3_create_function(connection.handle(), name, arguments, SQLITE_UTF8, user_data, function,
                            nullptr, nullptr);
  };
  define("lock_acquire", 1, acquire);
  define("lock_release", 1, release);
  define("lock_release_all", 0, release_all);
  return connection;
}

}  // namespace lockgraph::bench
