// Reads what a device of each kind publishes, on each of its topics.

#include "bridge/devices_file.h"
#include "bridge/payload.h"
#include "fuzz/fuzz.h"

namespace lockgraph::fuzz {
namespace {

constexpr int kChannelsOfEach = 2;

// The first byte is the device, and the second the topic.
bool ReadAnyPayload(Input input) {
  static const bridge::DevicesFile file = bridge::ParseDevicesFile(
      R"({"t": {"kind": "tasmota", "topic": "t", "channels": 2},
          "z": {"kind": "zigbee2mqtt", "topic": "z", "channels": 2},
          "s": {"kind": "shelly", "topic": "s", "channels": 2},
          "m": {"kind": "mask", "topic": "m", "channels": 2, "seq": true}})",
      "devices.json", "lockgraph");
  const bridge::Dialect& dialect = *input.OneOf(file.devices).dialect;
  const std::vector<std::string> topics = dialect.ReportTopics();
  const std::size_t topic = input.Below(8);
  const std::string payload(input.Rest());
  if (topic >= topics.size()) {
    return UnlessRefused({Cause::kInvalid}, [&] { return bridge::ReadWill(payload); }).has_value();
  }
  const auto reading = UnlessRefused({Cause::kInvalid}, [&] {
    return dialect.Read({topics[topic], payload});
  });
  if (!reading) return false;
  Expect((reading->channels & ~switches::AllOf(kChannelsOfEach)) == 0, "no such channel");
  Expect((reading->mask & ~reading->channels) == 0, "a channel is on and not reported");
  return true;
}

Seeds PayloadSeeds() {
  return {R"(00{"POWER1":"ON","POWER2":"off"})",
          R"(01{"Time":"2026-01-01T00:00:00","POWER":1,"Wifi":{"RSSI":76}})",
          "03ON",
          "07Online",
          R"(10{"state_l1":"ON","state_l2":null,"linkquality":1.5e2})",
          R"(17{"state":"offline"})",
          R"(20{"method":"NotifyStatus","params":{"switch:1":{"id":1,"output":true}}})",
          R"(21{"id":5,"result":{"was_on":false},"error":{"message":"\u00e9"}})",
          R"(21{"id":1,"result":{"id":0,"output":false}})",
          R"(22{"id":0,"output":true})",
          R"(30{"mask":"0b11","seq":7})",
          "300x2"};
}

const Target kDevicePayload("device_payload", ReadAnyPayload, PayloadSeeds);

}  // namespace
}  // namespace lockgraph::fuzz
