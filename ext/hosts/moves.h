#pragma once

// Sites that were taken from a host that seemed lost for good. It may come back, and must then give
// way. They are rows of the durable file's settings; docs/cluster.md has their form.

#include <cstdint>
#include <string>
#include <string_view>
#include <tuple>
#include <vector>

#include "durable/durable_file.h"

namespace lockgraph::hosts {

struct Move {
  std::string site;
  // The database that it was taken from.
  std::uint64_t space = 0;
  std::int64_t at_us = 0;
  // Far above any token that the old home had given out, as it may still be granting.
  Token token_floor = 0;

  static auto Fields(auto& it) { return std::tie(it.site, it.space, it.at_us, it.token_floor); }
};

// Another host's ceiling need be noted only when it has risen by this much.
constexpr Token kCeilingSlack = Token{1} << 30;
void NoteCeiling(const durable::Durable& durable, std::uint64_t space, Token ceiling);

// A move that is made now.
Move NewMove(const durable::Durable& durable, std::string_view site, std::uint64_t space);
void StoreMove(const durable::Durable& durable, const Move& move);
void ForgetMove(const durable::Durable& durable, std::string_view site, std::uint64_t space);
std::vector<Move> MovesOf(const durable::Durable& durable, std::string_view site);
// 0 where the site was not moved from there.
std::int64_t MovedAtUs(const durable::Durable& durable, std::string_view site, std::uint64_t space);

std::string PackMoves(const std::vector<Move>& moves);
std::vector<Move> UnpackMoves(std::string_view bytes);

}  // namespace lockgraph::hosts
