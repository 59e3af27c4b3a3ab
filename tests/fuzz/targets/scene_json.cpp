// Gives switch_scene() JSON that is sound, nearly so, or neither.

#include <array>

#include "fuzz/fuzz.h"

namespace lockgraph::fuzz {
namespace {

constexpr std::array kDevices = {"hall", "blind", "mute", "HALL", "", "\\u0000", "\\ud800"};
constexpr std::array kChannels = {"1", "2", "3", "32", "33", "0", "-1", " 1", "01", "1e0", "x"};
constexpr std::array kStates = {"true", "false", "1",  "0",  "\"on\"", "\"off\"",
                                "null", "2",     "[]", "{}", "1e999",  "0.5"};

// Mostly one of the first few, which are sound.
template <typename Choices>
std::string Draw(Input& input, const Choices& choices) {
  return choices.at(input.Below(input.Below(4) == 0 ? choices.size() : 2));
}

std::string DrawScene(Input& input) {
  std::string json = "{";
  for (auto devices = input.Below(4); devices > 0; --devices) {
    json += '"' + Draw(input, kDevices) + "\":{";
    for (auto channels = input.Below(4); channels > 0; --channels) {
      json += '"' + Draw(input, kChannels) + "\":";
      json += Draw(input, kStates) + (channels > 1 ? "," : "");
    }
    json += devices > 1 ? "}," : "}";
  }
  json += "}";
  while (input.Below(4) == 1) {
    const std::size_t at = input.Below(json.size() + 1);
    const std::size_t replaced = input.Below(4);
    json.replace(at, replaced, input.Bytes(input.Below(64)));
  }
  return json;
}

bool SetScenes(Input input) {
  host::Connection db(":memory:");
  db.Text(R"(SELECT switch_add('hall', 32, 0), switch_add('blind', 2, 0), switch_add('mute', 1),
                    switch_config('blind', 'interlock', '[[1, 2]]'))");
  const std::string commands = "SELECT group_concat(device || seq || bits) FROM switch_commands";
  while (!input.done()) {
    const std::string before = db.Text(commands);
    const std::array<Value, 1> scene = {DrawScene(input)};
    const std::string error = AttemptOnSoundTable(db, "SELECT switch_scene(?)", scene);
    const bool refused = !error.empty() && error.find("interrupted") == std::string::npos;
    if (refused && db.Text(commands) != before) {
      throw std::runtime_error("a refused scene queued a command: " + error);
    }
    if (db.Number("SELECT count(*) FROM switch_commands WHERE device = 'blind' AND mask = 3") > 0) {
      throw std::runtime_error("two interlocked channels are on");
    }
  }
  return true;
}

const Target kSceneJson("scene_json", SetScenes);

}  // namespace
}  // namespace lockgraph::fuzz
