// PostgreSQL's advisory locks, through prepared statements.

#include "managers/catalog.h"

#ifdef LOCKGRAPH_HAVE_LIBPQ
#include <libpq-fe.h>

#include "managers/postgres_server.h"

namespace lockgraph::bench {
namespace {

class PostgresLocker : public Locker {
 public:
  PostgresLocker(const std::string& address, std::size_t seat)
      : connection_(PQconnectdb(address.c_str()), PQfinish) {
    if (PQstatus(connection_.get()) != CONNECTION_OK) Throw();
    Pin(0, seat);
    Pin(PQbackendPID(connection_.get()), seat);
    for (const auto& [name, sql] : {std::pair{"acquire", "SELECT pg_advisory_lock($1::bigint)"},
                                    {"release", "SELECT pg_advisory_unlock($1::bigint)"},
                                    {"release_all", "SELECT pg_advisory_unlock_all()"}}) {
      const Result result(PQprepare(connection_.get(), name, sql, 0, nullptr), PQclear);
      if (PQresultStatus(result.get()) != PGRES_COMMAND_OK) Throw();
    }
  }

  Outcome Acquire(const LockName& name) override { return Execute("acquire", &name); }
  void Release(const LockName& name) override { Execute("release", &name); }
  void ReleaseAll() override { Execute("release_all", nullptr); }

 private:
  using Result = std::unique_ptr<PGresult, void (*)(PGresult*)>;

  Outcome Execute(const char* statement, const LockName* name) {
    constexpr std::string_view kDeadlockDetected = "40P01";
    const std::string key = name != nullptr ? std::to_string(name->number) : "";
    const char* value = key.c_str();
    const Result result(PQexecPrepared(connection_.get(), statement, key.empty() ? 0 : 1, &value,
                                       nullptr, nullptr, 0),
                        PQclear);
    if (PQresultStatus(result.get()) == PGRES_TUPLES_OK) return Outcome::kGranted;
    const char* state = PQresultErrorField(result.get(), PG_DIAG_SQLSTATE);
    if (state == nullptr || state != kDeadlockDetected) Throw();
    return Outcome::kDeadlock;
  }
  [[noreturn]] void Throw() const {
    GiveUp("PostgreSQL: ", Trim(PQerrorMessage(connection_.get())));
  }

  std::unique_ptr<PGconn, void (*)(PGconn*)> connection_;
};

class Postgres : public Manager {
 public:
  explicit Postgres(const Capacity& capacity)
      : server_({"--deadlock_timeout=1ms", "--autovacuum=off", "--fsync=off",
                 Concat("--max_connections=", 2 * capacity.lockers + 10)}) {}

  std::unique_ptr<Locker> Connect(std::size_t seat) override {
    return std::make_unique<PostgresLocker>(server_.address(), seat);
  }

 private:
  PostgresServer server_;
};

}  // namespace

std::unique_ptr<Manager> StartPostgres(const Capacity& capacity) {
  return std::make_unique<Postgres>(capacity);
}

}  // namespace lockgraph::bench
#else
std::unique_ptr<lockgraph::bench::Manager> lockgraph::bench::StartPostgres(const Capacity&) {
  throw PeerMissing("built without libpq-dev");
}
#endif
