#include "bridge/payload.h"

#include "core/error.h"

namespace lockgraph::bridge {

Payload ReadObject(std::string_view text) {
  Payload object = Payload::parse(text, nullptr, false);
  // The parser takes a NUL for the end.
  if (!object.is_object() || text.find('\0') != std::string_view::npos) {
    Fail(Cause::kInvalid, Quote(text), " is not a JSON object");
  }
  return object;
}

const Payload& Member(const Payload& object, const std::string& key) {
  static const Payload kAbsent;
  const auto found = object.find(key);
  return found == object.end() ? kAbsent : *found;
}

std::string ScalarText(const Payload& value) {
  if (value.is_structured()) Fail(Cause::kInvalid, "a value is an ", value.type_name());
  return value.is_string() ? value.get<std::string>() : value.dump();
}

bool ReadOnOrOff(std::string_view text) {
  const auto is_on = ParseBoolean(text);
  if (!is_on) Fail(Cause::kInvalid, Quote(text), " is neither on nor off");
  return *is_on;
}

bool ReadWill(std::string_view text) {
  const std::string word =
      LooksLikeObject(text) ? ScalarText(Member(ReadObject(text), "state")) : std::string(text);
  if (SameWord(word, "online")) return true;
  if (SameWord(word, "offline")) return false;
  const auto is_online = ParseBoolean(word);
  if (!is_online) Fail(Cause::kInvalid, Quote(text), " is neither online nor offline");
  return *is_online;
}

}  // namespace lockgraph::bridge
