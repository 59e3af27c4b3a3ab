// SET NX and a plain DEL: no expiry and no check of the owner. Waiters poll.

#include <sched.h>

#include "harness/redis.h"
#include "managers/catalog.h"

namespace lockgraph::bench {
namespace {

class RedisLocker : public TrackingLocker {
 public:
  explicit RedisLocker(const RedisServer& server) : client_(server) {}

 private:
  void Take(const LockName& name) override {
    while (client_.Call({"SET", name.text, "1", "NX"})->type == REDIS_REPLY_NIL) sched_yield();
  }
  void Drop(std::span<const LockName* const> names) override {
    for (const LockName* name : names) client_.Send({"DEL", name->text});
    for (std::size_t replies = 0; replies < names.size(); ++replies) client_.Receive();
  }

  RedisClient client_;
};

class RedisKeys : public Manager {
  std::unique_ptr<Locker> Connect(std::size_t seat) override {
    Pin(0, seat);
    Pin(server_.pid(), 0);
    return std::make_unique<RedisLocker>(server_);
  }
  [[nodiscard]] bool FindsDeadlocks() const override { return false; }

  RedisServer server_{FindServer("redis-server")};
};

}  // namespace

std::unique_ptr<Manager> StartRedis(const Capacity& /*capacity*/) {
  return std::make_unique<RedisKeys>();
}

}  // namespace lockgraph::bench
