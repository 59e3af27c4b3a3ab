#pragma once

#include <cstdint>
#include <string_view>

namespace lockgraph::sqlite {

// PostgreSQL's hashtextextended() on a little-endian server. With seed 0, the low half is its
// hashtext().
std::uint64_t PostgresHash(std::string_view bytes, std::uint64_t seed);

}  // namespace lockgraph::sqlite
