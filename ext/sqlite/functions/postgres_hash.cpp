// Bob Jenkins's lookup3, with PostgreSQL's starting value, seed and last word.

#include "sqlite/functions/postgres_hash.h"

#include <array>
#include <bit>

namespace lockgraph::sqlite {
namespace {

constexpr std::size_t kBlockBytes = 12;
using State = std::array<std::uint32_t, 3>;

void Mix(State& state) {
  std::size_t turn = 0;
  for (const int shift : {4, 6, 8, 16, 19, 4}) {
    std::uint32_t& own = state[turn % 3];
    std::uint32_t& before = state[(turn + 2) % 3];
    own = (own - before) ^ std::rotl(before, shift);
    before += state[++turn % 3];
  }
}

void Finish(State& state) {
  std::size_t turn = 2;
  for (const int shift : {14, 11, 25, 16, 4, 14, 24}) {
    const std::uint32_t before = state[(turn + 2) % 3];
    std::uint32_t& own = state[turn++ % 3];
    own = (own ^ before) - std::rotl(before, shift);
  }
}

// The last block, which is never whole, leaves the lowest byte of its third word empty.
void AddBlock(State& state, std::string_view block) {
  for (std::size_t index = 0; index < block.size(); ++index) {
    const std::size_t place = index + (index >= 8 && block.size() < kBlockBytes ? 1 : 0);
    state[place / 4] += std::uint32_t{static_cast<unsigned char>(block[index])} << (place % 4 * 8);
  }
}

}  // namespace

std::uint64_t PostgresHash(std::string_view bytes, std::uint64_t seed) {
  State state;
  state.fill(0x9e3779b9U + 3'923'095U + static_cast<std::uint32_t>(bytes.size()));
  if (seed != 0) {
    state[0] += static_cast<std::uint32_t>(seed >> 32);
    state[1] += static_cast<std::uint32_t>(seed);
    Mix(state);
  }
  for (; bytes.size() >= kBlockBytes; bytes.remove_prefix(kBlockBytes)) {
    AddBlock(state, bytes.substr(0, kBlockBytes));
    Mix(state);
  }
  AddBlock(state, bytes);
  Finish(state);
  return std::uint64_t{state[1]} << 32 | state[2];
}

}  // namespace lockgraph::sqlite
