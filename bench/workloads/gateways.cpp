#include "workloads/gateways.h"

#include <atomic>

#include "harness/redis.h"
#include "harness/shared.h"
#include "harness/sql.h"

namespace lockgraph::bench {
namespace {

using ReportedMasks = Shared<std::atomic<std::uint32_t>>;

std::uint32_t WithChannel(std::uint32_t mask, int channel, bool is_on) {
  const std::uint32_t bit = 1U << (channel - 1);
  return is_on ? mask | bit : mask & ~bit;
}

// Changes one bit of what the panel last reported.
class DeviceCacheClient : public GatewayClient {
 public:
  explicit DeviceCacheClient(const ReportedMasks& reported) : reported_(reported) {}

  std::optional<PanelCommand> Set(int panel, int channel, bool is_on) override {
    return PanelCommand{panel, WithChannel(Reported(panel), channel, is_on)};
  }
  void Hear(const PanelCommand& report) override { Reported(report.panel) = report.mask; }

 protected:
  [[nodiscard]] std::atomic<std::uint32_t>& Reported(int panel) const {
    return reported_[static_cast<std::size_t>(panel)];
  }

 private:
  const ReportedMasks& reported_;
};

// Lays a Redis hash of the last second's requests over that.
class PendingHashClient : public DeviceCacheClient {
 public:
  PendingHashClient(const ReportedMasks& reported, const RedisServer& server, bool atomic)
      : DeviceCacheClient(reported), redis_(server), atomic_(atomic) {}

  std::optional<PanelCommand> Set(int panel, int channel, bool is_on) override {
    const std::string key = Concat("pending:", panel);
    if (atomic_) redis_.Send({"MULTI"});
    Ask({"HSET", key, Concat(channel), is_on ? "1" : "0"});
    Ask({"EXPIRE", key, "1"});
    redis_.Send({"HGETALL", key});
    if (atomic_) {
      redis_.Send({"EXEC"});
      for (int queued = 0; queued < 4; ++queued) redis_.Receive();
    }
    const RedisClient::Reply reply = redis_.Receive();
    const redisReply& hash = atomic_ ? *reply->element[2] : *reply;
    std::uint32_t mask = Reported(panel);
    for (std::size_t index = 0; index < hash.elements; index += 2) {
      mask =
          WithChannel(mask, *hash.element[index]->str - '0', *hash.element[index + 1]->str == '1');
    }
    return PanelCommand{panel, mask};
  }

 private:
  // A transaction goes in one round trip.
  void Ask(RedisClient::Request request) {
    redis_.Send(request);
    if (!atomic_) redis_.Receive();
  }

  RedisClient redis_;
  bool atomic_;
};

class CacheGateway : public Gateway {
 public:
  CacheGateway(int panels, const std::optional<std::string>& redis, bool atomic)
      : reported_(static_cast<std::size_t>(panels)), atomic_(atomic) {
    for (int panel = 0; panel < panels; ++panel) {
      reported_[static_cast<std::size_t>(panel)] = FirstMaskOf(panel);
    }
    if (!redis) return;
    server_.emplace(*redis,
                    std::vector<std::string>{"--appendonly", "yes", "--appendfsync", "everysec"});
  }

  std::unique_ptr<GatewayClient> Connect() override {
    if (!server_) return std::make_unique<DeviceCacheClient>(reported_);
    return std::make_unique<PendingHashClient>(reported_, *server_, atomic_);
  }

 private:
  ReportedMasks reported_;
  std::optional<RedisServer> server_;
  bool atomic_;
};

// A panel's name is its number.
class SwitchClient : public GatewayClient {
 public:
  explicit SwitchClient(const std::string& path) : db_(path) {}

  std::optional<PanelCommand> Set(int panel, int channel, bool is_on) override {
    set_.Run(panel, channel, is_on);
    return std::nullopt;
  }
  void Hear(const PanelCommand& report) override {
    report_.Run(report.panel, report.mask, report.seq);
  }
  PanelCommand NextCommand() override {
    const std::string json = next_.Text();
    fields_.Bind(json).Next();
    const PanelCommand command{static_cast<int>(fields_.IntegerAt(0)),
                               static_cast<std::uint32_t>(fields_.IntegerAt(1)),
                               fields_.IntegerAt(2)};
    fields_.Reset();
    return command;
  }
  bool IsIdle(int panel) override {
    return (panel == kEveryPanel ? any_due_.Integer() : one_due_.Integer(panel)) == 0;
  }

 private:
  // Until a connection has read the schema, SQLite itself can find a WAL database busy.
  struct WalConnection : Connection {
    explicit WalConnection(const std::string& path) : Connection(path) {
      Execute("PRAGMA busy_timeout = 60000; PRAGMA synchronous = NORMAL; PRAGMA busy_timeout = 0");
      Execute("SELECT lock_config('share_commits', 1)");
    }
  };

  WalConnection db_;
  Statement set_{db_, "SELECT switch_set(?, ?, ?)"};
  Statement report_{db_, "SELECT switch_report(?, ?, ?)"};
  Statement next_{db_, "SELECT switch_next(NULL, -1)"};
  Statement fields_{db_, "SELECT ?1 ->> 'device', ?1 ->> 'mask', ?1 ->> 'seq'"};
  Statement one_due_{db_, "SELECT count(due_at) FROM switch_commands WHERE device = ?"};
  Statement any_due_{db_, "SELECT 1 FROM lockgraph_switch_devices WHERE due_us IS NOT NULL"};
};

class SwitchGateway : public Gateway {
 public:
  explicit SwitchGateway(int panels) {
    const Connection db(path_);
    db.Execute("PRAGMA journal_mode = WAL; BEGIN");
    {
      Statement add(db, "SELECT switch_add(?, ?, ?)");
      for (int panel = 0; panel < panels; ++panel) {
        add.Run(panel, kPanelChannels, FirstMaskOf(panel));
      }
    }
    db.Execute("COMMIT");
  }

  std::unique_ptr<GatewayClient> Connect() override {
    return std::make_unique<SwitchClient>(path_);
  }
  [[nodiscard]] bool HasSender() const override { return true; }

 private:
  ScratchFolder folder_;
  std::string path_ = folder_.File("home.db");
};

}  // namespace

std::unique_ptr<Gateway> StartGateway(std::string_view name, int panels) {
  if (name == kOurGateway) return std::make_unique<SwitchGateway>(panels);
  if (name == kGateways.front()) return std::make_unique<CacheGateway>(panels, std::nullopt, false);
  const auto redis = FindProgram("redis-server");
  return redis ? std::make_unique<CacheGateway>(panels, redis, name == kRedisGateway) : nullptr;
}

}  // namespace lockgraph::bench
