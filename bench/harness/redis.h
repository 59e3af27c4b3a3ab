#pragma once

#include <hiredis/hiredis.h>

#include <initializer_list>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "harness/server.h"

namespace lockgraph::bench {

// A redis-server of our own, on a Unix socket only, with no snapshots.
class RedisServer {
 public:
  // `settings` are further arguments, such as {"--appendonly", "yes"}.
  explicit RedisServer(const std::string& program, const std::vector<std::string>& settings = {});

  [[nodiscard]] const std::string& socket() const { return socket_; }
  [[nodiscard]] pid_t pid() const { return server_.pid(); }

 private:
  ScratchFolder folder_;
  std::string socket_;
  Server server_;
};

class RedisClient {
 public:
  using Reply = std::unique_ptr<redisReply, void (*)(void*)>;
  using Request = std::initializer_list<std::string_view>;

  explicit RedisClient(const RedisServer& server);

  // Send only buffers, so several of them and then as many Receives make one round trip.
  void Send(Request request);
  // Gives up on an error reply.
  Reply Receive();
  Reply Call(Request request);

 private:
  std::unique_ptr<redisContext, void (*)(redisContext*)> context_;
};

}  // namespace lockgraph::bench
