// Reads the bridge's devices file, and has each device that it accepts speak.

#include "bridge/devices_file.h"

#include <mosquitto.h>

#include "fuzz/fuzz.h"

namespace lockgraph::fuzz {
namespace {

void ExpectTopic(const std::string& topic) {
  Expect(!topic.empty() && mosquitto_pub_topic_check2(topic.data(), topic.size()) == 0 &&
             mosquitto_validate_utf8(topic.data(), static_cast<int>(topic.size())) == 0,
         "a broker would refuse the topic " + Quote(topic));
}

bool ReadAnyDevicesFile(Input input) {
  const auto file = UnlessRefused({Cause::kInvalid}, [&] {
    return bridge::ParseDevicesFile(std::string(input.Rest()), "devices.json", "lockgraph");
  });
  if (!file) return false;
  for (const bridge::DeviceSpec& device : file->devices) {
    const bridge::Dialect& dialect = *device.dialect;
    const switches::Mask all = switches::AllOf(device.channels);
    Expect((device.momentary & ~all) == 0, "a momentary channel does not exist");
    const std::vector<std::string> reports = dialect.ReportTopics();
    for (const std::string& topic : reports) ExpectTopic(topic);
    for (const std::string& topic : dialect.WillTopics()) ExpectTopic(topic);
    for (const bridge::Message& question : dialect.Ask()) ExpectTopic(question.topic);
    for (const bridge::Message& command : dialect.Command({1, 1, all})) {
      ExpectTopic(command.topic);
      Expect(std::ranges::count(reports, command.topic) == 0, "a command would confirm itself");
    }
  }
  return true;
}

Seeds DevicesFileSeeds() {
  return {R"({"hall": {"kind": "tasmota", "topic": "hall/", "channels": 3, "ttl_ms": 5000,
                       "full_topic": "%topic%/%prefix%"}} // lamps)",
          R"({"blind": {"kind": "zigbee2mqtt", "topic": "a blind", "channels": 2, "base_topic": "z",
                        "endpoints": ["left", "right"], "interlock": [[1, 2]]}})",
          R"({"gate": {"kind": "shelly", "topic": "s", "channels": "1", "momentary": [1]},
              "\u00e9": {"Kind": "mask", "topic": 7, "channels": 8, "gap_ms": null}})",
          R"({"panel": {"kind": "mask", "channels": 32, "seq": true, "command_topic": "c",
                        "state_topic": "s", "ask_topic": "a", "online_topic": "o"}})"};
}

const Target kDevicesFile("devices_file", ReadAnyDevicesFile, DevicesFileSeeds);

}  // namespace
}  // namespace lockgraph::fuzz
