#pragma once

// Names are mostly short, and for those a call to memcmp() or memcpy() costs more than the work.

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <string_view>

namespace lockgraph {

// Covers `size` bytes with words, of which the last may overlap the one before. `visit` gets each
// one's offset, and a zero of its type.
template <typename Visit>
[[gnu::always_inline]] inline void ForEachWord(std::size_t size, Visit&& visit) {
  if (size >= 8) {
    for (std::size_t offset = 0; offset + 8 < size; offset += 8) visit(offset, std::uint64_t());
    visit(size - 8, std::uint64_t());
  } else if (size >= 4) {
    visit(0, std::uint32_t());
    visit(size - 4, std::uint32_t());
  } else {
    for (std::size_t offset = 0; offset < size; ++offset) visit(offset, std::uint8_t());
  }
}

[[gnu::always_inline]] inline bool SameBytes(std::string_view left, std::string_view right) {
  if (left.size() != right.size()) return false;
  bool same = true;
  ForEachWord(left.size(), [&](std::size_t offset, auto word) {
    same &= std::memcmp(left.data() + offset, right.data() + offset, sizeof word) == 0;
  });
  return same;
}

[[gnu::always_inline]] inline void CopyBytes(char* to, std::string_view from) {
  ForEachWord(from.size(), [&](std::size_t offset, auto word) {
    std::memcpy(to + offset, from.data() + offset, sizeof word);
  });
}

}  // namespace lockgraph
