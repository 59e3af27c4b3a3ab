#include <mosquitto.h>
#include <netinet/in.h>
#include <unistd.h>

#include <fstream>
#include <map>

#include "harness/command.h"
#include "harness/server.h"
#include "harness/sql.h"
#include "harness/timing.h"
#include "workloads/goals.h"
#include "workloads/hosts.h"

namespace lockgraph::bench {
namespace {

int FreePort() {
  const int probe = Checked(socket(AF_INET, SOCK_STREAM, 0), "cannot make a socket");
  sockaddr_in address{.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
  socklen_t size = sizeof address;
  Checked(bind(probe, reinterpret_cast<sockaddr*>(&address), size), "cannot find a free port");
  Checked(getsockname(probe, reinterpret_cast<sockaddr*>(&address), &size), "cannot find a port");
  close(probe);
  return ntohs(address.sin_port);
}

// One connection that plays both the hub and the panels.
class MqttPeer {
 public:
  MqttPeer() {
    mosquitto_int_option(client_.get(), MOSQ_OPT_TCP_NODELAY, 1);
    mosquitto_message_callback_set(
        client_.get(), [](mosquitto*, void* self, const mosquitto_message* got) {
          const auto size = static_cast<std::size_t>(got->payloadlen);
          static_cast<MqttPeer*>(self)->heard_[got->topic].assign(
              size == 0 ? "" : static_cast<const char*>(got->payload), size);
        });
  }

  bool Connect(int port) {
    return mosquitto_connect(client_.get(), "127.0.0.1", port, 60) == MOSQ_ERR_SUCCESS;
  }
  void Subscribe(const char* topic) {
    Check(mosquitto_subscribe(client_.get(), nullptr, topic, 0));
  }
  void Publish(const char* topic, std::string_view payload) {
    Check(mosquitto_publish(client_.get(), nullptr, topic, static_cast<int>(payload.size()),
                            payload.data(), 0, false));
  }
  // The payload of the next message on the topic.
  std::string Receive(const char* topic) {
    for (const std::int64_t start = NowNs(); !heard_.contains(topic);) {
      if (SecondsSince(start) > 60) GiveUp("nothing came on ", topic);
      Check(mosquitto_loop(client_.get(), 1000, 1));
    }
    return heard_.extract(topic).mapped();
  }

 private:
  static void Check(int status) {
    if (status != MOSQ_ERR_SUCCESS) GiveUp("MQTT: ", mosquitto_strerror(status));
  }

  std::unique_ptr<mosquitto, void (*)(mosquitto*)> client_{mosquitto_new(nullptr, true, this),
                                                           mosquitto_destroy};
  std::map<std::string, std::string> heard_;
};

class BridgedPanel {
 public:
  BridgedPanel() {
    const int port = FreePort();
    std::ofstream(folder_.File("broker.conf"))
        << "listener " << port << " 127.0.0.1\nallow_anonymous true\nset_tcp_nodelay true\n"
        << (geteuid() == 0 ? "user root\n" : "");
    std::ofstream(folder_.File("devices.json"))
        << R"({"hall": {"kind": "mask", "topic": "hall", "channels": 1}})";
    db_.Execute("PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL");
    broker_.emplace(folder_, Launch{{NeedProgram("mosquitto", "install the package of that name"),
                                     "-c", "broker.conf"}});
    broker_->AwaitReady([&] { return peer_.Connect(port); });
    for (const char* topic : {"bare/#", "hall/set", "hall/get", kState}) peer_.Subscribe(topic);
    bridge_.emplace(
        folder_,
        Launch{{NeedProgram("lockgraph", "build the target lockgraph-cli"), "bridge", "home.db",
                "--mqtt", Concat("mqtt://127.0.0.1:", port), "--devices", "devices.json"}});
    peer_.Receive("hall/get");
    peer_.Publish("hall/state", "0");
    peer_.Receive(kState);
  }

  // Each of these switches a lamp, and returns once the asker has its new state.
  void Directly() {
    peer_.Publish("bare/set", "1");
    peer_.Publish("bare/state", peer_.Receive("bare/set"));
    peer_.Receive("bare/state");
  }
  void FromSql() {
    toggle_.Run();
    Obey();
  }
  void FromAHub() {
    peer_.Publish("lockgraph/hall/1/set", "TOGGLE");
    Obey();
  }

 private:
  static constexpr const char* kState = "lockgraph/hall/1/state";

  void Obey() {
    peer_.Publish("hall/state", peer_.Receive("hall/set"));
    peer_.Receive(kState);
  }

  ScratchFolder folder_;
  Connection db_{folder_.File("home.db")};
  Statement toggle_{db_, "SELECT switch_toggle('hall', 1)"};
  std::optional<Server> broker_;
  std::optional<Server> bridge_;
  MqttPeer peer_;
};

class BridgeDelay : public Command {
  std::vector<Option> Options() override {
    return {NumberOption("--rounds", "Interleaved rounds", rounds_, 1, 10'000),
            NumberOption("--seconds", "Time for each in a round", seconds_, 0.01, 60),
            NumberOption("--pause-ms", "Rest between two requests", pause_ms_, 0, 10'000)};
  }

  void Run(Report& report) override {
    constexpr std::array kWays = {&BridgedPanel::Directly, &BridgedPanel::FromSql,
                                  &BridgedPanel::FromAHub};
    constexpr std::array kNames = {"no bridge", "from SQL", "from a hub"};
    mosquitto_lib_init();
    BridgedPanel panel;
    std::array<Histogram, kWays.size()> times;
    Interleave("bridge", rounds_, kWays.size(), [&](std::size_t way) {
      for (const std::int64_t start = NowNs();
           SecondsSince(start) < seconds_ || times[way].count() == 0;) {
        Sleep(pause_ms_ / 1000.0);
        const std::int64_t began_ns = NowNs();
        (panel.*kWays[way])();
        times[way].Add(NowNs() - began_ns);
      }
    });
    Table table{
        "bridge", "From a request to the lamp's new state", {"request", "p50_us", "p99_us"}};
    Goals goals("bridge_goals", "What the bridge adds");
    for (std::size_t way = 0; way < kWays.size(); ++way) {
      const double median_us = times[way].Microseconds(0.5);
      table.rows.push_back({kNames[way], median_us, times[way].Microseconds(0.99)});
      if (way == 0) continue;
      goals.AtMost(Concat("ms at the median, ", kNames[way]),
                   (median_us - times[0].Microseconds(0.5)) / 1000, 1);
    }
    report.tables.push_back(std::move(table));
    goals.AddTo(report);
  }

  int rounds_ = 5;
  double seconds_ = 1;
  int pause_ms_ = 2;
};

const Registration<BridgeDelay> kBridgeDelay("bridge", "What the MQTT bridge adds to a round trip");

}  // namespace
}  // namespace lockgraph::bench
