#include "harness/redis.h"

#include <array>

namespace lockgraph::bench {
namespace {

Launch RedisLaunch(const std::string& program, const std::string& socket,
                   const std::vector<std::string>& settings) {
  Launch launch{{program, "--port", "0", "--unixsocket", socket, "--save", ""}};
  launch.command.insert(launch.command.end(), settings.begin(), settings.end());
  return launch;
}

}  // namespace

RedisServer::RedisServer(const std::string& program, const std::vector<std::string>& settings)
    : socket_(SocketPath(folder_, "redis")),
      server_(folder_, RedisLaunch(program, socket_, settings)) {
  server_.AwaitReady([&] {
    try {
      return RedisClient(*this).Call({"PING"}) != nullptr;
    } catch (const std::runtime_error&) {
      return false;
    }
  });
}

RedisClient::RedisClient(const RedisServer& server)
    : context_(redisConnectUnix(server.socket().c_str()), redisFree) {
  if (context_->err != 0) GiveUp("Redis: ", context_->errstr);
}

void RedisClient::Send(Request request) {
  constexpr std::size_t kMaxWords = 16;
  std::array<const char*, kMaxWords> words{};
  std::array<std::size_t, kMaxWords> sizes{};
  std::size_t count = 0;
  for (const std::string_view word : request) {
    words.at(count) = word.data();
    sizes.at(count++) = word.size();
  }
  redisAppendCommandArgv(context_.get(), static_cast<int>(count), words.data(), sizes.data());
}

RedisClient::Reply RedisClient::Receive() {
  void* raw = nullptr;
  if (redisGetReply(context_.get(), &raw) != REDIS_OK) GiveUp("Redis: ", context_->errstr);
  Reply reply(static_cast<redisReply*>(raw), freeReplyObject);
  if (reply->type == REDIS_REPLY_ERROR) GiveUp("Redis: ", reply->str);
  return reply;
}

RedisClient::Reply RedisClient::Call(Request request) {
  Send(request);
  return Receive();
}

}  // namespace lockgraph::bench
