#include "core/mode.h"

#include "core/text.h"

namespace lockgraph {
namespace {

constexpr std::array<std::string_view, kModeCount> kModeWords = {"IS", "IX", "S", "U", "SIX", "X"};

}  // namespace

std::string_view Word(Mode mode) { return kModeWords.at(Index(mode)); }

std::string_view Word(Scope scope) {
  return scope == Scope::kConnection ? "connection" : "transaction";
}

std::optional<Mode> ParseMode(std::string_view text) {
  if (const auto mode = ParseWord<Mode>(text, kModeWords)) return mode;
  if (SameWord(text, "shared")) return Mode::kS;
  if (SameWord(text, "update")) return Mode::kU;
  if (SameWord(text, "exclusive")) return Mode::kX;
  return std::nullopt;
}

}  // namespace lockgraph
