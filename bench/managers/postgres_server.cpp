#include "managers/postgres_server.h"

#include "managers/catalog.h"

#ifdef LOCKGRAPH_HAVE_LIBPQ
#include <libpq-fe.h>

#include <filesystem>

namespace lockgraph::bench {
namespace {

// Debian keeps the server's programs off PATH, in a folder for each version.
std::string PostgresFolders() {
  std::string folders;
  std::error_code absent;
  for (const auto& version : std::filesystem::directory_iterator("/usr/lib/postgresql", absent)) {
    folders += version.path().string() + "/bin:";
  }
  return folders;
}

std::string FirstValue(PGconn* connection, PGresult* returned) {
  const std::unique_ptr<PGresult, void (*)(PGresult*)> result(returned, PQclear);
  const ExecStatusType status = PQresultStatus(returned);
  if (status != PGRES_COMMAND_OK && status != PGRES_TUPLES_OK) {
    GiveUp("PostgreSQL: ", Trim(PQerrorMessage(connection)));
  }
  return PQntuples(returned) > 0 ? PQgetvalue(returned, 0, 0) : "";
}

}  // namespace

PostgresServer::PostgresServer(const std::vector<std::string>& settings) {
  const std::filesystem::path initdb =
      std::filesystem::canonical(FindServer("initdb", PostgresFolders()));
  SocketPath(folder_, ".s.PGSQL.5432");
  Server(folder_, {.command = {initdb, "-D", "data", "-U", "bench", "--auth=trust", "--no-sync",
                               "--no-locale"},
                   .stop_signal = SIGTERM,
                   .unprivileged = true})
      .AwaitExit();
  // SIGQUIT stops it at once, yet lets it remove its shared memory.
  Launch launch = {.command = {initdb.parent_path() / "postgres", "-D", "data", "-h", "", "-p",
                               "5432", "-k", folder_.path(), "--log_min_messages=fatal"},
                   .stop_signal = SIGQUIT,
                   .unprivileged = true};
  launch.command.insert(launch.command.end(), settings.begin(), settings.end());
  server_.emplace(folder_, std::move(launch));
  server_->AwaitReady([this] { return PQping(address_.c_str()) == PQPING_OK; });
}

PostgresClient::PostgresClient(const PostgresServer& server)
    : connection_(PQconnectdb(server.address().c_str()), PQfinish) {
  Execute("SET client_min_messages = warning");
}

std::string PostgresClient::Execute(const std::string& sql) const {
  return FirstValue(connection_.get(), PQexec(connection_.get(), sql.c_str()));
}

void PostgresClient::Prepare(const char* name, const char* sql) const {
  FirstValue(connection_.get(), PQprepare(connection_.get(), name, sql, 0, nullptr));
}

void PostgresClient::Run(const char* name, const std::vector<std::string>& arguments) const {
  std::vector<const char*> values;
  values.reserve(arguments.size());
  for (const std::string& argument : arguments) values.push_back(argument.c_str());
  FirstValue(connection_.get(),
             PQexecPrepared(connection_.get(), name, static_cast<int>(values.size()), values.data(),
                            nullptr, nullptr, 0));
}

}  // namespace lockgraph::bench
#else
namespace lockgraph::bench {

PostgresServer::PostgresServer(const std::vector<std::string>&) {
  throw PeerMissing("built without libpq-dev");
}
// With no server, there is no client.
PostgresClient::PostgresClient(const PostgresServer&) {}
std::string PostgresClient::Execute(const std::string&) const { return ""; }
void PostgresClient::Prepare(const char*, const char*) const {}
void PostgresClient::Run(const char*, const std::vector<std::string>&) const {}

}  // namespace lockgraph::bench
#endif
