// Runs a fuzz target without libFuzzer: on its seeds, and on changes to them drawn from
// LOCKGRAPH_SEED. One that has no seeds gets random bytes.

#include <cstdio>
#include <random>

#include "embedded.h"
#include "environment.h"
#include "fuzz/fuzz.h"

namespace lockgraph::fuzz {
namespace {

std::string RandomBytes(std::size_t most, std::mt19937_64& random) {
  std::string bytes(random() % most, '\0');
  for (char& byte : bytes) byte = static_cast<char>(random());
  return bytes;
}

std::string ChangeSeed(const Seeds& seeds, std::mt19937_64& random) {
  std::string bytes = seeds[random() % seeds.size()];
  do {
    const std::string& other = seeds[random() % seeds.size()];
    const std::size_t start = random() % other.size();
    const std::string piece =
        random() % 2 == 0 ? RandomBytes(3, random) : other.substr(start, random() % 12);
    const std::size_t replaced = random() % 2 == 0 ? piece.size() : random() % 8;
    bytes.replace(random() % (bytes.size() + 1), replaced, piece);
  } while (random() % 2 == 0);
  return bytes;
}

void RunSeeded(const Target& target, std::string& input) {
  std::mt19937_64 random(environment::Seed());
  sqlite3_close(cli::OpenWithExtension());
  const Seeds seeds = target.seeds();
  for (const std::string& seed : seeds) Expect(target.run(Input(input = seed)), "it is refused");
  for (std::int64_t round = 0; round < environment::Scaled(seeds.empty() ? 300 : 2000); ++round) {
    input = seeds.empty() ? RandomBytes(std::size_t{4} << round % 8, random)
                          : ChangeSeed(seeds, random);
    target.run(Input(input));
  }
}

}  // namespace
}  // namespace lockgraph::fuzz

int main(int /*count*/, char** arguments) {
  using namespace lockgraph;
  std::string input;
  try {
    fuzz::RunSeeded(fuzz::Target::Of(arguments[0]), input);
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s\ninput: %s\n", error.what(), Printable(input).c_str());
    return 1;
  }
}
