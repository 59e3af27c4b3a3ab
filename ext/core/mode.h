#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace lockgraph {

// From the weakest to the strongest. The value n past kX is a permit of a semaphore that has n.
enum class Mode : std::uint16_t { kIS, kIX, kS, kU, kSIX, kX };
constexpr std::size_t kModeCount = 6;
constexpr std::string_view kModeList = "IS, IX, S, SIX, U, X";

constexpr std::int64_t kMaxPermits = 65'000;
constexpr Mode PermitMode(std::int64_t permits) {
  return static_cast<Mode>(static_cast<std::int64_t>(Mode::kX) + permits);
}
constexpr bool IsPermit(Mode mode) { return mode > Mode::kX; }
// Damage, or a bad message, can put any mode in a semaphore's queue.
constexpr std::size_t PermitsOf(Mode mode) {
  if (!IsPermit(mode)) return 1;
  return static_cast<std::size_t>(mode) - static_cast<std::size_t>(Mode::kX);
}

// kFileLock stands for one of SQLite's own locks, so it outlasts an abort as that lock does.
enum class Scope : std::uint8_t { kConnection, kTransaction, kFileLock };

using ModeSet = std::uint8_t;

// A permit counts as X here, as every holder is in a waiter's way until one of them leaves.
constexpr std::size_t Index(Mode mode) {
  return static_cast<std::size_t>(std::min(mode, Mode::kX));
}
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

// Such as "S" or "permit/3".
std::string Word(Mode mode);
std::string_view Word(Scope scope);
std::optional<Mode> ParseMode(std::string_view text);

}  // namespace lockgraph
