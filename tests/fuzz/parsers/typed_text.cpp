// Reads an argument as each thing that users type, and quotes it as an error would.

#include <cstdlib>

#include "core/mode.h"
#include "fuzz/fuzz.h"

namespace lockgraph::fuzz {
namespace {

bool ReadAnyArgument(Input input) {
  const std::string text(input.Rest());
  const std::string shown = Printable(text);
  Expect(IsPlainText(Quote(text)) && Printable(shown) == shown, "a quotation is not printable");
  const auto number = ParseNumber(text);
  const auto whole = ParseInteger(text);
  const auto mode = ParseMode(text);
  Expect(!number || *number == std::strtod(text.c_str(), nullptr), "libc reads another number");
  Expect(!whole || number == static_cast<double>(*whole), "a whole number is another number");
  Expect(!mode || ParseMode(Word(*mode)) == mode, "a mode changes as it is written back");
  return number || mode || ParseBoolean(text);
}

Seeds ArgumentSeeds() { return {" +7.0\n", "-9223372036854775808", "1.5e-3", "six", " Off"}; }

const Target kTypedText("typed_text", ReadAnyArgument, ArgumentSeeds);

}  // namespace
}  // namespace lockgraph::fuzz
