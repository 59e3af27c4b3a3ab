#pragma once

#include <memory>

#include "space/session.h"

namespace lockgraph::space {

// The session that takes the place of `old` in another space, with its priority and label. Raises
// where the connection would lose anything by leaving.
std::unique_ptr<Session> MoveSession(Session& old, std::shared_ptr<Space> to);

}  // namespace lockgraph::space
