#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string_view>

namespace lockgraph {

// From the weakest to the strongest.
enum class Mode : std::uint8_t { kIS, kIX, kS, kU, kSIX, kX };
constexpr std::size_t kModeCount = 6;

// kFileLock stands for one of SQLite's own locks, so it outlasts an abort as that lock does.
enum class Scope : std::uint8_t { kConnection, kTransaction, kFileLock };

using ModeSet = std::uint8_t;

constexpr std::size_t Index(Mode mode) { return static_cast<std::size_t>(mode); }
constexpr ModeSet Bit(Mode mode) { return static_cast<ModeSet>(1U << Index(mode)); }

// Bit n of a row is set where that row's mode conflicts with mode n.
constexpr std::array<ModeSet, kModeCount> kConflicts = {0b100000, 0b111100, 0b110010,
                                                        0b111010, 0b111110, 0b111111};

constexpr bool Conflicts(Mode asked, ModeSet others) {
  return (kConflicts[Index(asked)] & others) != 0;
}
constexpr bool Conflicts(Mode asked, Mode other) { return Conflicts(asked, Bit(other)); }

static_assert(!Conflicts(Mode::kS, Mode::kU) && !Conflicts(Mode::kU, Mode::kS));
static_assert(Conflicts(Mode::kU, Mode::kU) && !Conflicts(Mode::kSIX, Mode::kIS));

std::string_view Word(Mode mode);
std::string_view Word(Scope scope);
std::optional<Mode> ParseMode(std::string_view text);

}  // namespace lockgraph
