#pragma once

// Reading what arrives. Each reader raises `invalid` for a payload that is malformed.

#include <nlohmann/json.hpp>
#include <string>
#include <string_view>

namespace lockgraph::bridge {

using Payload = nlohmann::json;

inline bool LooksLikeObject(std::string_view text) {
  const std::size_t start = text.find_first_not_of(" \t\r\n");
  return start != std::string_view::npos && text[start] == '{';
}
Payload ReadObject(std::string_view text);
// Null where `object` is none, or lacks the key.
const Payload& Member(const Payload& object, const std::string& key);
// A string, number or boolean as text.
std::string ScalarText(const Payload& value);

bool ReadOnOrOff(std::string_view text);
// Every vendor's words for online and offline, bare or as {"state": ...}.
bool ReadWill(std::string_view text);

}  // namespace lockgraph::bridge
