// Shelly Gen2's JSON-RPC, in which switches are counted from 0.
//
// A set that changes nothing is not notified, and its reply has only the old state. So a call's id
// says what it asked: twice the channel, plus 1 for on. That of a question is 1.

#include "bridge/dialects/dialect.h"
#include "bridge/payload.h"
#include "core/error.h"

namespace lockgraph::bridge {
namespace {

constexpr int kQuestionId = 1;

class Shelly : public Dialect {
 public:
  Shelly(Entry& entry, int channels, std::string source)
      : channels_(channels), topic_(entry.Stem("topic")), source_(std::move(source)) {}

  [[nodiscard]] std::vector<std::string> ReportTopics() const override {
    std::vector<std::string> topics = {topic_ + "/events/rpc", source_ + "/rpc"};
    for (int id = 0; id < channels_; ++id) topics.push_back(Concat(topic_, "/status/switch:", id));
    return topics;
  }
  [[nodiscard]] std::vector<std::string> WillTopics() const override {
    return {topic_ + "/online"};
  }

  [[nodiscard]] Messages Ask() const override {
    Messages messages;
    for (int id = 0; id < channels_; ++id) {
      messages.push_back(Call(kQuestionId, "Switch.GetStatus", {{"id", id}}));
    }
    return messages;
  }

  [[nodiscard]] Messages Command(const Order& order) const override {
    Messages messages;
    for (const int channel : OffsThenOns(order)) {
      const bool is_on = (order.mask & BitOf(channel)) != 0;
      messages.push_back(
          Call(2 * channel + (is_on ? 1 : 0), "Switch.Set", {{"id", channel - 1}, {"on", is_on}}));
    }
    return messages;
  }

  [[nodiscard]] Reading Read(const Message& message) const override {
    const Payload frame = ReadObject(message.payload);
    Reading reading;
    if (message.topic == topic_ + "/events/rpc") {
      for (int id = 0; id < channels_; ++id) {
        ReadOutput(Member(Member(frame, "params"), Concat("switch:", id)), id, reading);
      }
    } else if (message.topic == source_ + "/rpc") {
      ReadReply(frame, reading);
    } else {
      ReadOutput(frame, IdOf(frame), reading);
    }
    return reading;
  }

 private:
  [[nodiscard]] Message Call(int id, std::string_view method, const Document& params) const {
    const Document frame = {{"id", id}, {"src", source_}, {"method", method}, {"params", params}};
    return {topic_ + "/rpc", frame.dump()};
  }

  static std::int64_t IdOf(const Payload& object) {
    const auto id = ParseInteger(ScalarText(Member(object, "id")));
    if (!id || *id < 0) Fail(Cause::kInvalid, "it has no id");
    return *id;
  }

  void ReadOutput(const Payload& status, std::int64_t id, Reading& reading) const {
    const Payload& output = Member(status, "output");
    if (output.is_null() || id >= channels_) return;
    reading.Add(static_cast<int>(id) + 1, ReadOnOrOff(ScalarText(output)));
  }

  void ReadReply(const Payload& frame, Reading& reading) const {
    const Payload& result = Member(frame, "result");
    if (!result.is_object()) {
      Fail(Cause::kInvalid,
           "the call failed: ", Quote(ScalarText(Member(Member(frame, "error"), "message"))));
    }
    const std::int64_t id = IdOf(frame);
    if (id == kQuestionId) return ReadOutput(result, IdOf(result), reading);
    if (id < 2 || id / 2 > channels_) Fail(Cause::kInvalid, "no call had the id ", id);
    reading.Add(static_cast<int>(id / 2), id % 2 == 1);
  }

  int channels_;
  std::string topic_;
  std::string source_;
};

}  // namespace

std::unique_ptr<Dialect> SpeakShelly(Entry& entry, int channels, std::string reply_stem) {
  return std::make_unique<Shelly>(entry, channels, std::move(reply_stem));
}

}  // namespace lockgraph::bridge
