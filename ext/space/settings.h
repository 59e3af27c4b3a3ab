#pragma once

// The settings that hold for a whole space.

#include <array>
#include <cstdint>
#include <string>
#include <string_view>

#include "durable/durable_file.h"
#include "lock/session.h"

namespace lockgraph::space {

// Those up to kMaxMb are durable, and so are those from kTokenFloor on. The rest last while the
// connection that set them does.
enum class Setting : std::uint8_t {
  kDeadlock,
  kVictim,
  kCoordinator,
  kMaxMb,
  kDetect,
  kDelivery,
  kConfirm,
  kTokenFloor,
  kLongWaitMs,
  kHistoryRows,
  kCollectMs
};
constexpr auto kSettingWords = std::to_array<std::string_view>(
    {"deadlock", "victim", "coordinator", "max_mb", "detect", "delivery", "confirm", "token_floor",
     "long_wait_ms", "history_rows", "collect_ms"});

std::string ReadSetting(Session& session, Setting setting);
// With no value, sets the default.
void WriteSetting(Session& session, Setting setting, std::optional<std::string_view> value);

void RestoreSettings(table::Actor& actor, const durable::Durable& durable);

}  // namespace lockgraph::space
