// A panel that takes and reports all its channels as one number.

#include "bridge/dialects/dialect.h"
#include "bridge/payload.h"
#include "core/error.h"
#include "sqlite/switches/input.h"

namespace lockgraph::bridge {
namespace {

class WholeMask : public Dialect {
 public:
  WholeMask(Entry& entry, int channels) : shape_{.name = "the device", .channels = channels} {
    const std::string stem = entry.Stem("topic", "");
    const auto usual = [&](const char* level) { return stem.empty() ? "" : stem + level; };
    command_ = entry.Topic("command_topic", usual("/set"));
    state_ = entry.Topic("state_topic", usual("/state"));
    ask_ = entry.Topic("ask_topic", usual("/get"));
    will_ = entry.Topic("online_topic", usual("/online"));
    const Document* seq = entry.Find("seq");
    const auto has_seq = seq == nullptr ? false : ParseBoolean(TextOf(*seq));
    if (!has_seq) RefuseValue("seq", TextOf(*seq), "be true or false");
    has_seq_ = *has_seq;
    entry.RefuseOtherKeys();
    if (command_.empty() || state_.empty()) {
      Fail(Cause::kInvalid, "it needs a topic, or both a command_topic and a state_topic");
    }
    // The broker would give each command back as the report that confirms it.
    if (command_ == state_) RefuseValue("state_topic", state_, "differ from command_topic");
  }

  [[nodiscard]] bool TakesChannels() const override { return false; }
  [[nodiscard]] std::vector<std::string> ReportTopics() const override { return {state_}; }
  [[nodiscard]] std::vector<std::string> WillTopics() const override {
    return will_.empty() ? std::vector<std::string>() : std::vector{will_};
  }

  [[nodiscard]] Messages Ask() const override {
    return ask_.empty() ? Messages() : Messages{{ask_, ""}};
  }

  [[nodiscard]] Messages Command(const Order& order) const override {
    return {{command_, has_seq_ ? Concat(R"({"mask":)", order.mask, R"(,"seq":)", order.seq, "}")
                                : Concat(order.mask)}};
  }

  [[nodiscard]] Reading Read(const Message& message) const override {
    Reading reading{.channels = switches::AllOf(shape_.channels)};
    std::string mask = message.payload;
    if (LooksLikeObject(message.payload)) {
      const Payload object = ReadObject(message.payload);
      mask = ScalarText(Member(object, "mask"));
      if (const Payload& seq = Member(object, "seq"); has_seq_ && !seq.is_null()) {
        reading.seq = ParseInteger(ScalarText(seq));
        if (!reading.seq) RefuseValue("seq", ScalarText(seq), "be a whole number");
      }
    }
    reading.mask = sqlite::ReadMask(mask, shape_);
    return reading;
  }

 private:
  switches::Device shape_;
  std::string command_;
  std::string state_;
  std::string ask_;
  std::string will_;
  bool has_seq_ = false;
};

}  // namespace

std::unique_ptr<Dialect> SpeakMask(Entry& entry, int channels) {
  return std::make_unique<WholeMask>(entry, channels);
}

}  // namespace lockgraph::bridge
