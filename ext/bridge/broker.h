#pragma once

// The connection to the MQTT broker, on a thread of its own that reconnects for ever.
//
// Each connection is a new client with a clean session, and all goes at QoS 0. So nothing that was
// meant for one connection is delivered late on the next, and only the table repeats a command.

#include <atomic>
#include <condition_variable>
#include <deque>
#include <mutex>
#include <span>
#include <thread>

#include "bridge/broker_address.h"
#include "bridge/message.h"

struct mosquitto;

namespace lockgraph::bridge {

struct Event {
  enum class Kind : std::uint8_t { kConnected, kLost, kMessage };
  Kind kind = Kind::kMessage;
  Message message;
};

class Broker {
 public:
  // A longer payload is cut, and nothing then takes it for whole.
  static constexpr std::size_t kMaxPayloadBytes = std::size_t{1} << 20;

  // `wake` and `log` are called from the thread.
  Broker(BrokerSettings settings, BrokerAddress address, std::string client_id, Message will,
         std::function<void()> wake, Log log);
  // Sends what it can in a second.
  ~Broker();

  // Up to `most` of those that have come, in order.
  std::vector<Event> TakeEvents(std::size_t most);
  // These do nothing unless the connection that TakeEvents() last gave is still up.
  void Subscribe(std::span<const std::string> filters);
  void Publish(const Messages& messages);

 private:
  void Run();
  // Returns why the connection ended.
  std::string ConnectAndListen();
  int Configure(mosquitto* client);
  void SetCallbacks(mosquitto* client);
  void Push(Event event);
  [[nodiscard]] bool IsCurrent() const { return client_ != nullptr && taken_ == connections_; }

  const BrokerSettings settings_;
  const BrokerAddress address_;
  const std::string client_id_;
  const Message will_;
  const std::function<void()> wake_;
  const Log log_;

  // The thread's own.
  std::string complaint_;
  bool connected_ = false;

  // Guards those below it.
  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<Event> events_;
  std::size_t queued_bytes_ = 0;
  mosquitto* client_ = nullptr;
  std::uint64_t connections_ = 0;
  std::uint64_t taken_ = 0;
  std::atomic<std::int64_t> stop_by_ns_ = 0;
  bool ended_ = false;

  std::thread thread_;
};

}  // namespace lockgraph::bridge
