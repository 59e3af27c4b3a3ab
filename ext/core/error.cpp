#include "core/error.h"

#include <array>

namespace lockgraph {

std::string_view Word(Cause cause) {
  static constexpr auto kWords = std::to_array<std::string_view>(
      {"", "deadlock", "died", "wounded", "killed", "lease_lost", "timeout", "in_doubt",
       "site_down", "not_held", "invalid", "limit", "io", "unknown_state", "interlock",
       "interrupted", "conflict"});
  return kWords.at(static_cast<std::size_t>(cause));
}

Error::Error(Cause cause, std::string_view detail)
    : std::runtime_error(Concat("lockgraph: ", Word(cause), ": ", detail)), cause_(cause) {}

}  // namespace lockgraph
