// Runs a fuzz target under libFuzzer, and first puts its seeds in the corpus folder, if given one.

#include <filesystem>
#include <fstream>
#include <span>

#include "embedded.h"
#include "fuzz/fuzz.h"

namespace {

const lockgraph::fuzz::Target* chosen = nullptr;

}  // namespace

extern "C" int LLVMFuzzerInitialize(int* count, char*** arguments) {
  using namespace lockgraph;
  const std::span words(*arguments, static_cast<std::size_t>(*count));
  chosen = &fuzz::Target::Of(words.front());
  // libFuzzer counts only the code that is loaded when it starts, and the extension stays loaded.
  const host::Connection first(":memory:");
  sqlite3_close(cli::OpenWithExtension());
  if (!std::filesystem::is_directory(words.back())) return 0;
  int number = 0;
  for (const std::string& seed : chosen->seeds()) {
    fuzz::Expect(chosen->run(fuzz::Input(seed)), "a seed is refused: " + Printable(seed));
    std::ofstream(Concat(words.back(), "/seed-", ++number), std::ios::binary) << seed;
  }
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  chosen->run(lockgraph::fuzz::Input({reinterpret_cast<const char*>(data), size}));
  return 0;
}
