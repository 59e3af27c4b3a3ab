#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <string>

// The variables that choose a run's seed and its length.
namespace lockgraph::environment {

inline std::string Variable(const char* name, const std::string& otherwise) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : otherwise;
}

// LOCKGRAPH_SEED, or 1. It is printed once.
inline std::uint64_t Seed() {
  static const std::uint64_t seed = [] {
    const std::string text = Variable("LOCKGRAPH_SEED", "1");
    std::fprintf(stderr, "LOCKGRAPH_SEED=%s\n", text.c_str());
    return std::stoull(text);
  }();
  return seed;
}

// `rounds` times LOCKGRAPH_SCALE.
inline std::int64_t Scaled(std::int64_t rounds) {
  const double scale = std::stod(Variable("LOCKGRAPH_SCALE", "1"));
  return std::max<std::int64_t>(1, std::llround(static_cast<double>(rounds) * scale));
}

// LOCKGRAPH_SCHEDULES, or `usual`.
inline std::uint64_t Schedules(std::uint64_t usual) {
  return std::stoull(Variable("LOCKGRAPH_SCHEDULES", std::to_string(usual)));
}

inline bool IsExhaustive() { return !Variable("LOCKGRAPH_EXHAUSTIVE", "").empty(); }

}  // namespace lockgraph::environment
