#pragma once

// Our own hashes, as every process must agree whichever C++ library it has.

#include <cstdint>
#include <cstring>
#include <string_view>

#include "core/short_bytes.h"

namespace lockgraph {

constexpr std::uint64_t kWordMultiplier = 0x9e3779b97f4a7c15U;
constexpr std::uint64_t kLastMultiplier = 0xd1b54a32d192ed03U;

inline std::uint64_t Fold(std::uint64_t left, std::uint64_t right) {
  __extension__ using Wide = unsigned __int128;
  const Wide product = static_cast<Wide>(left) * right;
  return static_cast<std::uint64_t>(product >> 64) ^ static_cast<std::uint64_t>(product);
}

inline std::uint64_t HashNumber(std::uint64_t seed, std::uint64_t number) {
  return Fold(Fold(number ^ seed, kWordMultiplier), kLastMultiplier);
}

[[gnu::always_inline]] inline std::uint64_t HashBytes(std::uint64_t seed, std::string_view bytes,
                                                      std::uint64_t salt = 0) {
  std::uint64_t state = seed + (salt << 16) + bytes.size();
  ForEachWord(bytes.size(), [&]<typename Word>(std::size_t offset, Word word) {
    std::memcpy(&word, bytes.data() + offset, sizeof word);
    state = Fold(state ^ word, kWordMultiplier) + seed;
  });
  return Fold(state, kLastMultiplier);
}

}  // namespace lockgraph
