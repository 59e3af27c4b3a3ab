#include "bridge/hub.h"

#include <mosquitto.h>

#include <algorithm>

#include "bridge/topics.h"
#include "sqlite/binding/json.h"

namespace lockgraph::bridge {
namespace {

constexpr std::string_view kScene = "/scene";
constexpr std::string_view kBestEffortScene = "/scene/best-effort";

}  // namespace

Hub::Hub(HubSettings settings, const std::vector<DeviceSpec>& devices)
    : settings_(std::move(settings)) {
  for (const DeviceSpec& device : devices) by_level_[TopicLevel(device.name)] = &device;
}

std::string Hub::Stem(const DeviceSpec& device) const {
  return Concat(settings_.prefix, "/", TopicLevel(device.name), "/");
}

std::vector<std::string> Hub::RequestFilters() const {
  const std::string& prefix = settings_.prefix;
  return {prefix + "/+/+/set", Concat(prefix, kScene), Concat(prefix, kBestEffortScene)};
}

bool Hub::IsRequest(const std::string& topic) const {
  return std::ranges::any_of(RequestFilters(), [&](const std::string& filter) {
    bool matches = false;
    mosquitto_topic_matches_sub(filter.c_str(), topic.c_str(), &matches);
    return matches;
  });
}

std::string Hub::ServeSet(const Message& request, Table& table) const {
  const std::string_view levels =
      std::string_view(request.topic).substr(settings_.prefix.size() + 1);
  const std::string_view level = levels.substr(0, levels.find('/'));
  const std::string_view channel =
      levels.substr(level.size() + 1, levels.rfind('/') - level.size() - 1);
  const auto found = by_level_.find(level);
  if (found == by_level_.end()) {
    Fail(Cause::kInvalid, "the devices file has no device whose topics have ", Quote(level));
  }
  const DeviceSpec& device = *found->second;
  const std::int64_t number = ParseInteger(channel).value_or(0);
  const bool is_momentary = number >= 1 && number <= device.channels &&
                            (device.momentary & BitOf(static_cast<int>(number))) != 0;
  const bool toggles = SameWord(request.payload, "toggle");
  if (SameWord(request.payload, "pulse") ||
      (is_momentary && (toggles || ParseBoolean(request.payload) == true))) {
    return table.Call("switch_pulse(?, ?)", device.name, channel);
  }
  return toggles ? table.Call("switch_toggle(?, ?)", device.name, channel)
                 : table.Call("switch_set(?, ?, ?)", device.name, channel, request.payload);
}

Message Hub::Serve(const Message& request, Table& table) const {
  if (request.retained) {
    Fail(Cause::kInvalid, "a retained request may be of any age; publish it without retain");
  }
  const std::string result =
      request.topic.ends_with("/set")
          ? ServeSet(request, table)
          : table.Call("switch_scene(?, ?)", request.payload,
                       request.topic.ends_with(kScene) ? "all-or-nothing" : "best-effort");
  return {settings_.prefix + "/result",
          sqlite::JsonObject({{"topic", request.topic}, {"result", sqlite::Json{result}}}).text};
}

Message Hub::Refusal(const Message& request, const Error& error) const {
  return {settings_.prefix + "/result",
          sqlite::JsonObject({{"topic", request.topic},
                              {"error", std::string(Word(error.cause()))},
                              {"message", std::string(error.detail())}})
              .text};
}

Message Hub::Status(bool is_online) const {
  return {settings_.prefix + "/status", is_online ? "online" : "offline", true};
}

Message Hub::Counts(std::int64_t malformed, std::int64_t refused) const {
  return {settings_.prefix + "/counts",
          sqlite::JsonObject({{"malformed", malformed}, {"refused", refused}}).text, true};
}

Message Hub::Availability(const DeviceSpec& device, bool is_online) const {
  return {Stem(device) + "availability", is_online ? "online" : "offline", true};
}

Message Hub::State(const DeviceSpec& device, int channel, bool is_on) const {
  return {Concat(Stem(device), channel, "/state"), is_on ? "ON" : "OFF", true};
}

Messages Hub::Discovery(const DeviceSpec& device) const {
  if (settings_.no_discovery) return {};
  const std::string node = Identifier(settings_.prefix);
  // No Identifier() has two underscores together.
  const std::string id = Concat(node, "__", Identifier(device.name));
  Messages messages;
  for (int channel = 1; channel <= device.channels; ++channel) {
    const bool is_button = (device.momentary & BitOf(channel)) != 0;
    Document config;
    config["name"] = Concat("Channel ", channel);
    config["unique_id"] = Concat(id, "-", channel);
    config["command_topic"] = Concat(Stem(device), channel, "/set");
    if (is_button) config["payload_press"] = "PULSE";
    if (!is_button) config["state_topic"] = State(device, channel, true).topic;
    config["availability"][0]["topic"] = Status(true).topic;
    config["availability"][1]["topic"] = Availability(device, true).topic;
    config["availability_mode"] = "all";
    config["device"] = {{"identifiers", Document::array({id})}, {"name", device.name}};
    const auto topic = [&](bool of_button) {
      return Concat(settings_.discovery_prefix, of_button ? "/button/" : "/switch/", node, "/",
                    Identifier(device.name), "-", channel, "/config");
    };
    // The channel may have been of the other sort until now.
    messages.push_back({topic(!is_button), "", true});
    messages.push_back({topic(is_button), config.dump(), true});
  }
  return messages;
}

}  // namespace lockgraph::bridge
