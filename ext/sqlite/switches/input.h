#pragma once

// What users type about switches. Each reader raises `invalid`, naming the value and the device.

#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "sqlite/connection/values.h"
#include "switches/rules.h"

namespace lockgraph::sqlite {

// Empty for NULL.
using Typed = std::optional<std::string_view>;

int ReadChannel(Typed text, const switches::Device& device);
bool ReadYesOrNo(std::string_view what, Typed text, const switches::Device& device);
inline bool ReadIsOn(Typed text, const switches::Device& device) {
  return ReadYesOrNo("is_on", text, device);
}
switches::Mask ReadMask(Typed text, const switches::Device& device);

// For each device, its channels and their values as they were typed.
using SceneEntries = std::vector<std::pair<std::string, std::string>>;
using Scene = std::map<std::string, SceneEntries>;
Scene ReadScene(std::string_view json);
switches::Wish ReadWish(const SceneEntries& entries, const switches::Device& device);

std::vector<switches::Mask> ReadInterlocks(std::string_view json, const switches::Device& device);
Json WriteInterlocks(const switches::Device& device);

}  // namespace lockgraph::sqlite
