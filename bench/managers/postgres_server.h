#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "harness/server.h"

struct pg_conn;

namespace lockgraph::bench {

// A new PostgreSQL server on a Unix socket. Throws PeerMissing where it is not installed.
class PostgresServer {
 public:
  explicit PostgresServer(const std::vector<std::string>& settings);

  [[nodiscard]] const std::string& address() const { return address_; }

 private:
  ScratchFolder folder_;
  // Spelled out in full, so that PGHOSTADDR and the like cannot point it at another server.
  std::string address_ =
      Concat("host='", folder_.path(), "' hostaddr='' port=5432 user=bench dbname=postgres");
  std::optional<Server> server_;
};

// Errors give up with the server's message.
class PostgresClient {
 public:
  explicit PostgresClient(const PostgresServer& server);

  // Returns the first value, if there is one.
  std::string Execute(const std::string& sql) const;
  void Prepare(const char* name, const char* sql) const;
  void Run(const char* name, const std::vector<std::string>& arguments = {}) const;

 private:
  std::shared_ptr<pg_conn> connection_;
};

}  // namespace lockgraph::bench
