#include "core/mode.h"

#include "core/text.h"

namespace lockgraph {
namespace {

constexpr std::array<std::string_view, kModeCount> kModeWords = {"IS", "IX", "S", "U", "SIX", "X"};
constexpr std::string_view kPermitWord = "permit";

}  // namespace

std::string Word(Mode mode) {
  return IsPermit(mode) ? Concat(kPermitWord, "/", PermitsOf(mode))
                        : Concat(kModeWords.at(Index(mode)));
}

std::string_view Word(Scope scope) {
  return scope == Scope::kConnection ? "connection" : "transaction";
}

std::optional<Mode> ParseMode(std::string_view text) {
  if (const auto mode = ParseWord<Mode>(text, kModeWords)) return mode;
  if (SameWord(text, "shared")) return Mode::kS;
  if (SameWord(text, "update")) return Mode::kU;
  if (SameWord(text, "exclusive")) return Mode::kX;
  const std::size_t slash = text.find('/');
  if (slash == std::string_view::npos || !SameWord(text.substr(0, slash), kPermitWord))
    return std::nullopt;
  const std::int64_t permits = ParseInteger(text.substr(slash + 1)).value_or(0);
  return permits >= 1 && permits <= kMaxPermits ? std::optional(PermitMode(permits)) : std::nullopt;
}

}  // namespace lockgraph
