#pragma once

// The holds of the connection's own transaction, once it has them.

#include <cstdint>
#include <optional>
#include <string_view>

#include "lock/session.h"

namespace lockgraph::lock {

struct HoldSpec {
  std::string_view name;
  SiteRef site;
  // The strongest where it is empty.
  std::optional<Mode> mode;
  Scope scope = Scope::kConnection;
  // Gives it up at a stopped site too, instead of raising `site_down`.
  bool even_if_stopped = false;
  bool only_permit = false;
};

// Gives up one hold, and says whether there was one. Raises where the connection's holds were taken
// from it and it has not been told. Any other abort asks for just this, so it is not raised here.
bool Release(Session& session, const HoldSpec& hold);
[[noreturn]] void FailNotHeld(Session& session, const HoldSpec& hold);

// Gives up all holds in one scope, and returns how many. Raises as Release() does.
std::int64_t ReleaseAll(Session& session, Scope scope);

// Whether anyone's grant with this token still stands in this space.
bool IsStanding(Session& session, std::string_view name, SiteRef site, Token token);

}  // namespace lockgraph::lock
