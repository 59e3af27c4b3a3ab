#include "bridge/dialects/dialect.h"
#include "bridge/payload.h"
#include "core/text.h"

namespace lockgraph::bridge {
namespace {

std::string Replaced(std::string text, std::string_view token, std::string_view value) {
  const std::size_t place = text.find(token);
  return place == std::string::npos ? text : text.replace(place, token.size(), value);
}

class Tasmota : public Dialect {
 public:
  Tasmota(Entry& entry, int channels) : channels_(channels) {
    const std::string topic = entry.Stem("topic");
    const std::string full = entry.Stem("full_topic", "%prefix%/%topic%");
    if (full.find("%prefix%") == std::string::npos ||
        Replaced(Replaced(full, "%prefix%", ""), "%topic%", "").find('%') != std::string::npos) {
      RefuseValue("full_topic", full, "have %prefix%, and no other token but %topic%");
    }
    const auto stem = [&](std::string_view prefix) {
      return Replaced(Replaced(full, "%prefix%", prefix), "%topic%", topic) + "/";
    };
    cmnd_ = stem("cmnd");
    stat_ = stem("stat");
    tele_ = stem("tele");
  }

  // Options turn off either of RESULT and POWER<n>.
  [[nodiscard]] std::vector<std::string> ReportTopics() const override {
    std::vector<std::string> topics = {stat_ + "RESULT", tele_ + "STATE"};
    for (int number = 0; number <= channels_; ++number) topics.push_back(stat_ + Key(number));
    return topics;
  }
  [[nodiscard]] std::vector<std::string> WillTopics() const override { return {tele_ + "LWT"}; }

  [[nodiscard]] Messages Ask() const override {
    Messages messages;
    for (int channel = 1; channel <= channels_; ++channel) messages.push_back({Power(channel), ""});
    return messages;
  }

  [[nodiscard]] Messages Command(const Order& order) const override {
    Messages messages;
    for (const int channel : OffsThenOns(order)) {
      messages.push_back({Power(channel), (order.mask & BitOf(channel)) != 0 ? "ON" : "OFF"});
    }
    return messages;
  }

  [[nodiscard]] Reading Read(const Message& message) const override {
    const std::string level = message.topic.substr(message.topic.rfind('/') + 1);
    const Payload object = level.starts_with("POWER") && !LooksLikeObject(message.payload)
                               ? Payload::object({{level, message.payload}})
                               : ReadObject(message.payload);
    Reading reading;
    for (int number = 0; number <= channels_; ++number) {
      const Payload& value = Member(object, Key(number));
      if (!value.is_null()) reading.Add(std::max(number, 1), ReadOnOrOff(ScalarText(value)));
    }
    return reading;
  }

 private:
  // A lone relay has no number.
  static std::string Key(int number) { return number == 0 ? "POWER" : Concat("POWER", number); }
  [[nodiscard]] std::string Power(int channel) const { return Concat(cmnd_, "Power", channel); }

  int channels_;
  std::string cmnd_;
  std::string stat_;
  std::string tele_;
};

}  // namespace

std::unique_ptr<Dialect> SpeakTasmota(Entry& entry, int channels) {
  return std::make_unique<Tasmota>(entry, channels);
}

}  // namespace lockgraph::bridge
