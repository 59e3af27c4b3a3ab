// Runs a fuzz target without libFuzzer, on random bytes drawn from LOCKGRAPH_SEED.

#include <cstdio>
#include <random>

#include "environment.h"
#include "fuzz/fuzz.h"

int main() {
  using namespace lockgraph;
  std::mt19937_64 random(environment::Seed());
  for (std::int64_t round = 0; round < environment::Scaled(300); ++round) {
    std::string bytes(random() % (std::size_t{4} << round % 8), '\0');
    for (char& byte : bytes) byte = static_cast<char>(random());
    try {
      fuzz::Run(fuzz::Input(bytes));
    } catch (const std::exception& error) {
      std::fprintf(stderr, "input %s: %s\n", std::to_string(round).c_str(), error.what());
      return 1;
    }
  }
}
