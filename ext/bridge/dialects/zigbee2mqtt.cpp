#include <set>

#include "bridge/dialects/dialect.h"
#include "bridge/payload.h"
#include "core/error.h"

namespace lockgraph::bridge {
namespace {

class Zigbee2mqtt : public Dialect {
 public:
  Zigbee2mqtt(Entry& entry, int channels)
      : base_(entry.Stem("base_topic", "zigbee2mqtt")), topic_(base_ + "/" + entry.Stem("topic")) {
    for (const std::string& endpoint : entry.List("endpoints"))
      keys_.push_back("state_" + endpoint);
    if (keys_.empty()) {
      for (int channel = 1; channel <= channels; ++channel) {
        keys_.push_back(channels == 1 ? "state" : Concat("state_l", channel));
      }
    }
    if (std::ssize(keys_) != channels ||
        std::set(keys_.begin(), keys_.end()).size() != keys_.size()) {
      Fail(Cause::kInvalid, "endpoints must have ", channels,
           " different names, one for each channel");
    }
  }

  [[nodiscard]] std::vector<std::string> ReportTopics() const override { return {topic_}; }
  [[nodiscard]] std::vector<std::string> WillTopics() const override {
    return {topic_ + "/availability", base_ + "/bridge/state"};
  }

  [[nodiscard]] Messages Ask() const override {
    Document request;
    for (const std::string& key : keys_) request[key] = "";
    return {{topic_ + "/get", request.dump()}};
  }

  [[nodiscard]] Messages Command(const Order& order) const override {
    Document request = Document::object();
    for (const int channel : OffsThenOns(order)) {
      request[Key(channel)] = (order.mask & BitOf(channel)) != 0 ? "ON" : "OFF";
    }
    return {{topic_ + "/set", request.dump()}};
  }

  [[nodiscard]] Reading Read(const Message& message) const override {
    const Payload object = ReadObject(message.payload);
    Reading reading;
    for (int channel = 1; channel <= std::ssize(keys_); ++channel) {
      const Payload& value = Member(object, Key(channel));
      if (!value.is_null()) reading.Add(channel, ReadOnOrOff(ScalarText(value)));
    }
    return reading;
  }

 private:
  [[nodiscard]] const std::string& Key(int channel) const {
    return keys_[static_cast<std::size_t>(channel - 1)];
  }

  std::string base_;
  std::string topic_;
  std::vector<std::string> keys_;
};

}  // namespace

std::unique_ptr<Dialect> SpeakZigbee2mqtt(Entry& entry, int channels) {
  return std::make_unique<Zigbee2mqtt>(entry, channels);
}

}  // namespace lockgraph::bridge
