#pragma once

// How one device speaks MQTT. A dialect only translates: it keeps no state and does no input or
// output.

#include <memory>
#include <optional>

#include "bridge/entry.h"
#include "bridge/message.h"
#include "switches/device.h"

namespace lockgraph::bridge {

using switches::BitOf;
using switches::Mask;

struct Order {
  switches::Seq seq = 0;
  Mask mask = 0;
  Mask changed = 0;
};

struct Reading {
  // None where the message is about something else.
  Mask channels = 0;
  Mask mask = 0;
  std::optional<switches::Seq> seq;

  void Add(int channel, bool is_on) {
    channels |= BitOf(channel);
    if (is_on) mask |= BitOf(channel);
  }
};

class Dialect {
 public:
  virtual ~Dialect() = default;

  [[nodiscard]] virtual bool TakesChannels() const { return true; }
  [[nodiscard]] virtual std::vector<std::string> ReportTopics() const = 0;
  // The device is offline while any of them says so.
  [[nodiscard]] virtual std::vector<std::string> WillTopics() const = 0;

  [[nodiscard]] virtual Messages Ask() const = 0;
  [[nodiscard]] virtual Messages Command(const Order& order) const = 0;
  // Raises `invalid` for a payload that is malformed.
  [[nodiscard]] virtual Reading Read(const Message& message) const = 0;
};

// A file for each. Shelly's replies come under `reply_stem`.
std::unique_ptr<Dialect> SpeakTasmota(Entry& entry, int channels);
std::unique_ptr<Dialect> SpeakZigbee2mqtt(Entry& entry, int channels);
std::unique_ptr<Dialect> SpeakShelly(Entry& entry, int channels, std::string reply_stem);
std::unique_ptr<Dialect> SpeakMask(Entry& entry, int channels);

// The channels to change, with those that go off first.
std::vector<int> OffsThenOns(const Order& order);

}  // namespace lockgraph::bridge
