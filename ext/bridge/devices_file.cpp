#include "bridge/devices_file.h"

#include <fstream>
#include <map>
#include <set>

#include "bridge/topics.h"
#include "os/files.h"

namespace lockgraph::bridge {
namespace {

constexpr std::size_t kMaxFileBytes = std::size_t{64} << 20;
// Of the numbers in a device's interlock.
constexpr int kMaxDepth = 4;

enum class Kind : std::uint8_t { kTasmota, kZigbee2mqtt, kShelly, kMask };
constexpr auto kKinds =
    std::to_array<std::string_view>({"tasmota", "zigbee2mqtt", "shelly", "mask"});
constexpr auto kSettings = std::to_array<std::string_view>(
    {"ttl_ms", "gap_ms", "retry_ms", "interlock", "interlock_pause_ms"});

std::string ReadText(const std::string& path) {
  std::ifstream file(path, std::ios::binary);
  std::string text;
  for (std::array<char, 4096> block{}; file && text.size() <= kMaxFileBytes;) {
    file.read(block.data(), block.size());
    text.append(block.data(), static_cast<std::size_t>(file.gcount()));
  }
  if (text.size() > kMaxFileBytes) Fail(Cause::kLimit, Printable(path), " is larger than 64 MB");
  if (!file.eof()) os::FailIo("read", path);
  return text;
}

using Entries = std::vector<std::pair<std::string, Document>>;

// Each device is taken out of the document as it ends, so that a name is not searched for among all
// the earlier ones. A parser alone would also keep just the last of a repeated key.
Entries ParseEntries(const std::string& text, const std::string& place) {
  using Event = Document::parse_event_t;
  Entries entries;
  std::set<std::string> names;
  std::set<std::string> keys;
  const auto visit = [&](int depth, Event event, Document& parsed) {
    if (depth == 0 && event != Event::object_start && event != Event::object_end) {
      Fail(Cause::kInvalid, place, R"(: it must be an object like {"hall": {"kind": ...}})");
    }
    if (depth == 1 && event == Event::key) {
      entries.emplace_back(TextOf(parsed), Document());
      keys.clear();
      if (names.insert(TextOf(parsed)).second) return true;
      Fail(Cause::kInvalid, place, ": device ", Quote(TextOf(parsed)), " is given twice");
    }
    if (depth == 1 && event != Event::object_start && event != Event::array_start) {
      entries.back().second = parsed;
      return false;
    }
    if (depth > kMaxDepth ||
        (depth == 2 && event == Event::key && !keys.insert(TextOf(parsed)).second)) {
      Fail(Cause::kInvalid, place, ", device ", Quote(entries.back().first), ": ",
           depth == 2 ? Quote(TextOf(parsed)) + " is given twice" : "it is nested too deeply");
    }
    return true;
  };
  if (text.find('\0') != std::string::npos) {
    Fail(Cause::kInvalid, place, " has NUL bytes, as UTF-16 does; save it as UTF-8");
  }
  try {
    std::ignore = Document::parse(text, visit, true, true);
  } catch (const Document::exception& error) {
    const std::string_view reason = error.what();
    Fail(Cause::kInvalid, place, ": ", Printable(reason.substr(reason.find("] ") + 2, 300)));
  }
  return entries;
}

DeviceSpec ReadDevice(const std::string& name, const Document& object, std::string_view prefix) {
  Entry entry(object);
  const std::string kind_text = TextOf(entry.Require("kind"));
  const auto kind = ParseWord<Kind>(kind_text, kKinds);
  if (!kind) RefuseValue("kind", kind_text, Concat("be ", ListWords(kKinds)));
  const std::string count = TextOf(entry.Require("channels"));
  const std::int64_t channels = ParseInteger(count).value_or(0);
  if (channels < 1 || channels > switches::kMaxChannels) {
    RefuseValue("channels", count, "be from 1 to 32");
  }

  DeviceSpec device{.name = name, .channels = static_cast<int>(channels)};
  for (const std::string& channel : entry.List("momentary")) {
    const std::int64_t number = ParseInteger(channel).value_or(0);
    if (number < 1 || number > channels) {
      RefuseValue("a momentary channel", channel, Concat("be from 1 to ", channels));
    }
    device.momentary |= BitOf(static_cast<int>(number));
  }
  for (const std::string_view key : kSettings) {
    if (const Document* value = entry.Find(key)) device.settings.emplace_back(key, TextOf(*value));
  }
  switch (*kind) {
    case Kind::kTasmota:
      device.dialect = SpeakTasmota(entry, device.channels);
      break;
    case Kind::kZigbee2mqtt:
      device.dialect = SpeakZigbee2mqtt(entry, device.channels);
      break;
    case Kind::kShelly:
      device.dialect =
          SpeakShelly(entry, device.channels, Concat(prefix, "/shelly/", Identifier(name)));
      break;
    case Kind::kMask:
      device.dialect = SpeakMask(entry, device.channels);
      break;
  }
  entry.RefuseOtherKeys();
  return device;
}

}  // namespace

DevicesFile ReadDevicesFile(const std::string& path, std::string_view prefix) {
  return ParseDevicesFile(ReadText(path), path, prefix);
}

DevicesFile ParseDevicesFile(const std::string& text, const std::string& path,
                             std::string_view prefix) {
  DevicesFile file{.path = path};
  // Two devices on one topic would take each other's reports, or each other's commands.
  std::map<std::string, std::string> owners;
  for (const auto& entry : ParseEntries(text, Printable(path))) {
    const std::string& name = entry.first;
    file.About(name, [&] {
      const Dialect& dialect =
          *file.devices.emplace_back(ReadDevice(name, entry.second, prefix)).dialect;
      std::vector<std::string> topics = dialect.ReportTopics();
      topics.push_back(dialect.Command({.changed = 1}).front().topic);
      for (const std::string& topic : topics) {
        const auto [owner, is_new] = owners.emplace(topic, name);
        if (!is_new)
          Fail(Cause::kInvalid, Quote(owner->second), " has the topic ", Quote(topic), " too");
      }
    });
  }
  if (file.devices.empty()) Fail(Cause::kInvalid, Printable(path), " names no device");
  return file;
}

}  // namespace lockgraph::bridge
