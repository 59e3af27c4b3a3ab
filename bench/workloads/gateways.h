#pragma once

// Four ways for a gateway to turn a request for one lamp into a command for a whole panel.

#include <array>
#include <cstdint>
#include <memory>
#include <optional>
#include <string_view>

namespace lockgraph::bench {

constexpr int kPanelChannels = 8;
constexpr int kEveryPanel = -1;

constexpr std::string_view kOurGateway = "lockgraph";
constexpr std::string_view kRedisGateway = "redis-multi";
constexpr auto kGateways = std::to_array<std::string_view>(
    {"device-cache", "temporary-cache", kRedisGateway, kOurGateway});

struct PanelCommand {
  int panel = 0;
  std::uint32_t mask = 0;
  // 0 where the gateway does not number its commands.
  std::int64_t seq = 0;
};

// How each panel starts out.
constexpr std::uint32_t FirstMaskOf(int panel) { return static_cast<std::uint32_t>(panel) % 256; }

// One process's connection to a gateway's state.
class GatewayClient {
 public:
  virtual ~GatewayClient() = default;
  // Returns the command that the caller must send, unless the gateway has a sender.
  virtual std::optional<PanelCommand> Set(int panel, int channel, bool is_on) = 0;
  virtual void Hear(const PanelCommand& report) = 0;
  // For the sender. Blocks until there is one.
  virtual PanelCommand NextCommand() { return {}; }
  // Whether the sender has nothing more to send to a panel, or to kEveryPanel.
  virtual bool IsIdle(int /*panel*/) { return true; }
};

class Gateway {
 public:
  virtual ~Gateway() = default;
  virtual std::unique_ptr<GatewayClient> Connect() = 0;
  [[nodiscard]] virtual bool HasSender() const { return false; }
};

// Null where it needs a redis-server and there is none.
std::unique_ptr<Gateway> StartGateway(std::string_view name, int panels);

}  // namespace lockgraph::bench
